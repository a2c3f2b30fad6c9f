"""The layouts that shop systems export, as data. One reader applies them all."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

import polars as pl
from polars import col, lit, when

from app.files.names import USUAL_COLUMNS, Names, names, plain
from app.files.options import ExportKind
from app.records import RecordKind

EXPORT_COLUMNS: Mapping[ExportKind, tuple[str, ...]] = MappingProxyType(
    {
        "events": (
            *("user_id", "item_id", "type", "timestamp", "value", "price"),
            *("basket_id", "event_id", "recommendation_id"),
        ),
        "ratings": ("user_id", "item_id", "rating", "timestamp"),
        "items": (
            *("item_id", "title", "description", "categories", "attributes", "url", "image_url"),
            *("group_id", "available", "ignored"),
        ),
        "recommendations": ("user_id", "rank", "item_id", "score", "source"),
    }
)


@dataclass(frozen=True)
class Layout:
    """Expressions see the fields of `columns` as text, null where the file lacks one."""

    name: str
    kind: RecordKind
    # Patterns that must each match one plainly spelled header.
    marks: tuple[str, ...]
    columns: Names
    # Rows of one family (an order, a product's variants) all get its first value of each `shared` entry.
    family: pl.Expr | None = None
    shared: Mapping[str, pl.Expr] = field(default_factory=dict)
    skips: Mapping[str, pl.Expr] = field(default_factory=dict)
    derived: Mapping[str, pl.Expr] = field(default_factory=dict)
    # Fields that a row can do without because `derived` falls back on these others.
    stand_ins: Names = field(default_factory=dict)
    # What an empty cell means where the file has the column.
    blanks: Mapping[str, str] = field(default_factory=dict)
    html_description: bool = False
    other_columns_are_attributes: bool = False
    # The service's own export: every row means what it says, so nothing is guessed.
    exact: bool = False


def _says(name: str, words: str) -> pl.Expr:
    return col(name).str.contains(f"(?i)^(?:{words})$").fill_null(False)


def _unless(name: str, words: str) -> pl.Expr:
    return when(~_says(name, words)).then(col(name))


def _first_values(*fields: str) -> dict[str, pl.Expr]:
    return {name: col(name) for name in fields}


# Shopify guards the leading zeros of a SKU with an apostrophe.
_SHOPIFY_SKU = col("item_id").str.replace(r"^'(\d)", "$1")
_SHOPIFY_PRODUCT_NAME = col("title").str.replace(r"^(.+) - .*$", "$1")
_SHOPIFY_SOLD_OUT = (
    _says("quantity", r"-.*|0+([.,]0*)?") & ~_says("policy", "continue|true") & ~_says("tracker", "none")
)
_SHOPIFY_IS_VARIANT = pl.any_horizontal(col("item_id", "price", "option", "title").is_not_null())
_WOOCOMMERCE_ONLY = "quantityrefund|customeruser(id)?|productnetrevenue"

LAYOUTS = (
    Layout(
        "Shopify orders",
        "events",
        marks=("name", "lineitemquantity", "lineitem(name|sku)"),
        columns=names(
            user_id="email",
            item_id="lineitemsku",
            timestamp="createdat paidat",
            value="lineitemquantity",
            price="lineitemprice",
            basket_id="name",
            title="lineitemname",
            cancelled_at="cancelledat",
            status="financialstatus",
        ),
        family=col("basket_id"),
        shared=_first_values("user_id", "timestamp", "cancelled_at", "status"),
        skips={"cancelled orders": col("cancelled_at").is_not_null() | _says("status", "voided")},
        derived={
            # Without a SKU the catalogue knows a product by its handle, which Shopify makes from the name.
            "item_id": pl.coalesce(
                _SHOPIFY_SKU,
                _SHOPIFY_PRODUCT_NAME.str.normalize("NFKD")
                .str.to_lowercase()
                .str.replace_all(r"['’\p{M}]", "")
                .str.replace_all(r"\W+", "-")
                .str.strip_chars("-"),
            )
        },
        stand_ins=names(item_id="title"),
    ),
    Layout(
        "Shopify products",
        "items",
        marks=("(url)?handle", "title", "variant(sku|price)|bodyhtml|option1value"),
        columns=names(
            item_id="variantsku sku",
            group_id="handle urlhandle",
            title="title",
            description="bodyhtml description",
            categories="productcategory",
            subcategory="type",
            brand="vendor",
            tags="tags",
            price="variantprice price",
            image_url="imagesrc productimageurl",
            variant_image="variantimage variantimageurl",
            option="option1value",
            published="published publishedononlinestore",
            status="status",
            quantity="variantinventoryqty inventoryquantity",
            policy="variantinventorypolicy continuesellingwhenoutofstock",
            tracker="variantinventorytracker inventorytracker",
        ),
        family=col("group_id"),
        shared={
            **_first_values("title", "description", "categories", "subcategory", "brand", "tags"),
            **_first_values("image_url", "published", "status"),
            "any_in_stock": when(_SHOPIFY_IS_VARIANT & ~_SHOPIFY_SOLD_OUT).then(True),
        },
        skips={"rows that only add an image": ~_SHOPIFY_IS_VARIANT},
        derived={
            "item_id": pl.coalesce(_SHOPIFY_SKU, "group_id"),
            "group_id": when(col("item_id").is_not_null() & ~_says("option", "default title")).then(
                "group_id"
            ),
            "image_url": pl.coalesce("variant_image", "image_url"),
            "available": (
                when(col("item_id").is_null())
                .then(col("any_in_stock").is_not_null())
                .otherwise(~_SHOPIFY_SOLD_OUT)
                & ~_says("published", "false")
                & ~_says("status", "draft|archived|unlisted")
            ).cast(pl.String),
        },
        stand_ins=names(item_id="group_id"),
        blanks={"tracker": "none"},
        html_description=True,
    ),
    Layout(
        "WooCommerce orders",
        "events",
        marks=(
            "order(number|id)",
            f"emailbilling|billingemail(address)?|{_WOOCOMMERCE_ONLY}",
            f"(order)?status|{_WOOCOMMERCE_ONLY}",
        ),
        columns=names(
            user_id="customeruserid customerid customeruser",
            email="emailbilling billingemail billingemailaddress customeremail email",
            item_id="sku itemsku productsku",
            variation_id="variationid",
            product_id="productid",
            timestamp="orderdate datecreated paiddate date",
            value="quantityrefund quantity qty itemquantity productqty",
            price="itemcost itemprice unitprice price",
            basket_id="ordernumber orderid",
            title="itemname productname",
            status="orderstatus status",
        ),
        family=col("basket_id"),
        shared=_first_values("user_id", "email", "timestamp", "status"),
        skips={
            "cancelled orders": _says("status", "(wc-)?(cancell?ed|failed|trash|(checkout-)?draft)"),
            "refunded lines": _says("status", "(wc-)?refunded") | _says("value", "0"),
        },
        derived={
            "user_id": when(col("user_id").is_null()).then("email").otherwise(_unless("user_id", "0")),
            "item_id": pl.coalesce(
                "item_id", _unless("variation_id", "0"), _unless("product_id", "0"), "title"
            ),
        },
        stand_ins=names(user_id="email", item_id="variation_id product_id"),
    ),
    Layout(
        "WooCommerce products",
        "items",
        marks=("type", "name", "regularprice", "instock|parent|published"),
        columns=names(
            item_id="sku",
            product_id="id",
            product_type="type",
            group_id="parent",
            title="name",
            description="description",
            short_description="shortdescription",
            categories="categories",
            brand="brands",
            tags="tags",
            price="regularprice",
            sale_price="saleprice",
            image_url="images",
            url="externalurl",
            published="published",
            visibility="visibilityincatalog",
            in_stock="instock",
        ),
        family=pl.coalesce("group_id", "item_id", lit("id:") + col("product_id")),
        shared={
            f"parent_{name}": when(col("group_id").is_null()).then(name)
            for name in (
                *("title", "description", "categories", "brand", "tags", "image_url"),
                *("published", "visibility"),
            )
        },
        skips={"parents of variations": _says("product_type", "variable.*")},
        derived={
            **{name: pl.coalesce(name, f"parent_{name}") for name in ("categories", "brand", "tags")},
            "item_id": pl.coalesce("item_id", "product_id"),
            "title": pl.coalesce("parent_title", "title"),
            "description": pl.coalesce(
                "parent_description", "description", "short_description"
            ).str.replace_all(r"\n", "\n", literal=True),
            "price": pl.coalesce("sale_price", "price"),
            "image_url": pl.coalesce("image_url", "parent_image_url").str.replace(r", http.*", ""),
            "available": (
                ~_says("in_stock", "0|false|no")
                & ~_says("published", "0|-1|false")
                & ~_says("parent_published", "0|-1|false")
                & ~_says("parent_visibility", "hidden")
            ).cast(pl.String),
        },
        stand_ins=names(item_id="product_id"),
        html_description=True,
    ),
    Layout(
        "Gorse feedback",
        "events",
        marks=("feedbacktype", "userid", "itemid"),
        columns=names(
            user_id="userid", item_id="itemid", type="feedbacktype", timestamp="timestamp", value="value"
        ),
        # Gorse writes 0 for feedback that has no value.
        derived={"value": _unless("value", r"0(\.0*)?")},
    ),
    Layout(
        "Gorse items",
        "items",
        marks=("itemid", "ishidden"),
        columns=names(
            item_id="itemid",
            hidden="ishidden",
            categories="categories",
            tags="labels",
            description="comment description",
        ),
        derived={"available": (~_says("hidden", "true|1")).cast(pl.String)},
    ),
)


def layout_of(headers: Sequence[str], kind: RecordKind) -> Layout:
    """MovieLens and Amazon Personalize need no entry: their columns have usual names."""
    if tuple(headers) == EXPORT_COLUMNS[kind]:
        return Layout("nextpick", kind, (), USUAL_COLUMNS[kind], exact=True)
    if layout := system_layout(headers, kind):
        return layout
    cancelled = _says("status", "(wc-)?(cancell?ed|failed)|storniert")
    skips = {"cancelled orders": cancelled} if kind == "events" else {}
    return Layout("table", kind, (), USUAL_COLUMNS[kind], skips=skips, other_columns_are_attributes=True)


def system_layout(headers: Sequence[str], kind: RecordKind) -> Layout | None:
    spelled = [plain(header) for header in headers]
    for layout in LAYOUTS:
        if layout.kind == kind and all(any(re.fullmatch(mark, s) for s in spelled) for mark in layout.marks):
            return layout
    return None
