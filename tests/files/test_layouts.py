import pytest

from app.errors import InvalidInputError
from tests.files.stored import SAMPLES, at, column, events, items


def test_an_order_book_has_guests_returns_and_write_offs(spool):
    found = spool(
        "InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID\n"
        "1,mug,Blue mug,2,4,7\n2,mug,Blue mug ,1,5,\n3,mug,smashed,-9,0,\n3,mug,smashed,-9,0,\n"
        "3,mug,smashed,-9,-1,\nC4,mug,chipped,-1,6,7\n5,mug,,1,90,NULL\n6,bag,Gift bag,1,0,7\n"
    )
    assert events(found, "user_ids types values basket_ids") == [
        ("7", "purchase", 2, "1"),
        (None, "purchase", 1, "2"),
        ("7", "return", 1, "C4"),
        (None, "purchase", 1, "5"),
        ("7", "purchase", 1, "6"),
    ]
    summary = found.summary
    assert (summary.guests, summary.returns, summary.skipped) == (2, 1, {"stock write-offs": 3})
    assert list(found.item_facts()) == [
        [
            {"item_id": "bag", "title": "Gift bag"},
            {"item_id": "mug", "title": "Blue mug", "attributes": {"price": 5.5}},
        ]
    ]


@pytest.mark.parametrize("chunk_bytes", [70, 10**6])
def test_shopify_order_lines_share_their_order(spool, monkeypatch, chunk_bytes):
    monkeypatch.setattr("app.files.delimited.CHUNK_BYTES", chunk_bytes)
    found = spool(
        "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at\n"
        "#1,ann@example.com,2025-01-05 10:00:00 -0500,1,Mug,'007,\n#1,,,2,Café Cup - Red,,\n"
        "#2,bo@example.com,2025-01-06 10:00:00 -0500,1,Mug,'007,2025-01-07\n#2,,,1,Pot,POT,\n"
        "#3,,2025-01-08 10:00:00 -0500,1,Pot,POT,\n"
    )
    assert events(found, "user_ids item_ids times basket_ids") == [
        ("ann@example.com", "007", at("2025-01-05T15:00"), "#1"),
        ("ann@example.com", "cafe-cup", at("2025-01-05T15:00"), "#1"),
        (None, "POT", at("2025-01-08T15:00"), "#3"),
    ]
    assert found.summary.skipped == {"cancelled orders": 2}


def test_shopify_variants_share_their_product(spool):
    found = spool(
        "Handle,Title,Body (HTML),Type,Option1 Value,Variant SKU,Variant Inventory Tracker,"
        "Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status\n"
        "mug,Mug,<p>Tall &amp; <b>w</b>ide</p><p>Blue</p>,Cups,S,MUG-S,shopify,0,deny,4.00,a.png,active\n"
        "mug,,,,M,MUG-M,shopify,0,continue,5.00,,\nmug,,,,L,MUG-L,,0,deny,6.00,,\nmug,,,,,,,,,,b.png,\n"
        "cup,Cup,,,Red,,shopify,3,deny,2.00,,active\ncup,,,,Blue,,shopify,0,deny,2.00,,\n"
        "pot,Pot,,,Default Title,POT,shopify,3,deny,9.00,,draft\n",
        "items",
    )
    assert items(found)[1] == {
        "item_id": "MUG-M",
        "group_id": "mug",
        "title": "Mug",
        "description": "Tall & wide Blue",
        "categories": ["Cups"],
        "attributes": {"price": 5},
        "image_url": "a.png",
        "available": True,
    }
    available = {item["item_id"]: item["available"] for item in items(found)}
    assert available == {"MUG-S": False, "MUG-M": True, "MUG-L": True, "cup": True, "POT": False}
    assert found.summary.skipped == {"rows that only add an image": 1}


def test_woocommerce_customer_zero_is_a_guest(spool):
    found = spool(
        "Order Number,Order Status,Customer ID,Email (Billing),SKU,Product ID,Quantity (- Refund)\n"
        "1,Completed,5,a@example.com,MUG,10,1\n2,Processing,0,b@example.com,,11,1\n"
        "3,wc-failed,5,a@example.com,MUG,10,1\n4,Completed,5,a@example.com,MUG,10,0\n"
    )
    assert events(found, "user_ids item_ids") == [("5", "MUG"), (None, "11")]
    assert found.summary.skipped == {"cancelled orders": 1, "refunded lines": 1}


def test_woocommerce_variations_find_a_parent_further_down(spool):
    found = spool(
        "ID,Type,SKU,Name,Published,Description,In stock?,Sale price,Regular price,Categories,Parent\n"
        "2,variation,,Mug - S,1,,backorder,3,4,,id:1\n"
        '1,variable,,Mug,1,Tall\\nand wide,1,,,"Home > Cups, Gifts\\, small",\n',
        "items",
    )
    assert items(found) == [
        {
            "item_id": "2",
            "group_id": "id:1",
            "title": "Mug",
            "description": "Tall and wide",
            "categories": ["Home", "Cups", "Gifts, small"],
            "attributes": {"price": 3},
            "available": True,
        }
    ]


def test_gorse_files_need_no_options(spool):
    feedback = spool('[{"FeedbackType": "read", "UserId": "1", "ItemId": "2", "Value": 0, "Comment": ""}]')
    assert events(feedback, "types values") == [("view", None)]
    listing = (
        '{"ItemId": "2", "IsHidden": true, "Categories": ["a,b"], "Labels": {"tone": ["dry"], "v": [0.5]}}'
    )
    assert items(spool(listing, "items")) == [
        {"item_id": "2", "categories": ["a,b"], "attributes": {"tone": ["dry"]}, "available": False}
    ]


def test_personalize_events_keep_their_values(spool):
    found = spool("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n1,2,1738575000,Click,0.5\n")
    assert (column(found, "types"), column(found, "values")) == (["click"], [0.5])


def test_further_catalogue_columns_become_attributes_typed_by_the_whole_column(spool):
    first = items(spool((SAMPLES / "catalogue.csv").read_bytes(), "items"))[0]
    assert first["attributes"] == {"price": 12.5, "brand": "Alder Works", "weight": 0.45}
    found = items(spool("sku,Size,Zip Code,Vegan,Pages\na,42,01067,TRUE,12\nb,XL,80331,false,\n", "items"))
    assert [item["attributes"] for item in found] == [
        {"size": "42", "zip_code": "01067", "vegan": True, "pages": 12},
        {"size": "XL", "zip_code": "80331", "vegan": False},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("available\na,perhaps", "write true or false"), (f"title\na,{'x' * 5000}", "title is not valid")],
    ids=["truth", "length"],
)
def test_a_bad_item_names_its_line(spool, text, message):
    with pytest.raises(InvalidInputError, match=f"line 2: .*{message}"):
        spool("sku," + text, "items")


def test_an_empty_catalogue_cannot_mark_everything_unavailable(spool):
    with pytest.raises(InvalidInputError, match="holds no items"):
        spool("sku,title\n", "items", mark_missing_unavailable=True)


@pytest.mark.parametrize(
    "header",
    [
        "Order ID,Customer User ID,SKU,Quantity,Billing Email",
        "order_id,customer_id,product_id,product_qty,product_net_revenue",
    ],
)
def test_woocommerce_orders_are_known_without_a_status(spool, header):
    found = spool(f"{header}\n1,0,9,2,\n2,5,9,3,\n")
    assert events(found, "user_ids values") == [(None, 2), ("5", 3)]


def test_a_name_that_stands_in_for_an_id_keeps_its_version_number(spool):
    found = spool(
        "Order Number,Order Status,Email (Billing),SKU,Item Name\n1,Completed,a@example.com,,Kettle 2.0\n"
    )
    assert column(found, "item_ids") == ["Kettle 2.0"]


def test_woocommerce_line_with_no_sku_or_product_id_goes_by_its_name(spool):
    found = spool(
        "Order Number,Order Status,Email (Billing),SKU,Item Name\n"
        "1,Completed,a@example.com,MUG,Mug\n1,Completed,a@example.com,,Plain tote\n"
    )
    assert column(found, "item_ids") == ["MUG", "Plain tote"]


def test_woocommerce_product_hidden_from_the_shop_is_unavailable(spool):
    found = spool(
        "ID,Type,Name,Published,Visibility in catalog,Regular price,Parent\n1,simple,Mug,1,hidden,4,\n"
        "2,variable,Cup,1,hidden,,\n3,variation,Cup - S,1,visible,4,id:2\n4,simple,Pot,1,visible,4,\n",
        "items",
    )
    assert [item["available"] for item in items(found)] == [False, False, True]


def test_orders_are_refused_as_a_catalogue_which_would_publish_their_emails(spool):
    with pytest.raises(InvalidInputError, match="Shopify orders, not a catalogue"):
        spool("Name,Email,Lineitem quantity,Lineitem sku,Id\n#1,ann@example.com,1,MUG,5001\n", "items")


def test_failed_orders_are_skipped_in_any_table(spool):
    found = spool("user,sku,status\n1,a,wc-cancelled\n1,b,Failed\n1,c,paid\n")
    assert (column(found, "item_ids"), found.summary.skipped) == (["c"], {"cancelled orders": 2})


def test_quantity_wins_over_the_value_of_a_line(spool):
    assert column(spool("user,sku,value,quantity\n1,a,59.90,2\n"), "values") == [2]


def test_release_date_in_a_bare_catalogue_is_no_category(spool):
    found = spool("1|Up (2009)|29-May-2009||0|1\n2|Big (1988)|03-Jun-1988||1|0\n", "items")
    assert items(found)[0] == {"item_id": "1", "title": "Up (2009)"}


def test_product_feed_may_take_orders_ahead_of_stock(spool):
    found = spool("id,availability\n1,preorder\n2,backorder\n3,out_of_stock\n", "items")
    assert [item["available"] for item in items(found)] == [True, True, False]


def test_gorse_time_goes_by_its_offset_and_not_its_zone_name(spool):
    found = spool("feedback_type,user_id,item_id,time_stamp\nread,1,2,2025-02-03 12:00:00 +0800 CST\n")
    assert column(found, "times") == [at("2025-02-03T04:00")]


def test_tabs_that_commas_outweigh_are_named_with_the_cure(spool):
    text = "u1\ti1\t3\t1,700,250,949\nu2\ti2\t4.5\t1,700,717,742\n"
    with pytest.raises(InvalidInputError, match="pass --format tsv"):
        spool(text, "ratings")
    assert column(spool(text, "ratings", format="tsv"), "times")[0] == 1_700_250_949_000_000


def test_personalize_stream_events_keep_their_time(spool):
    found = spool('{"userId": "1", "itemId": "2", "eventType": "click", "sentAt": 1738575000}')
    assert column(found, "times") == [at("2025-02-03T09:30")]
