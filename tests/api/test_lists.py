import pytest

from app.settings import Settings
from tests.service import KEY, running
from tests.shops import aisle_of, orders, stock

MODELS = ["auto", "item_knn", "implicit_als"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("trained"), api_key=KEY, auto_train=False)
    with running(settings) as client:
        stock(client)
        client.train("auto")
        client.train("item_knn")
        client.train("implicit_als", factors=3)
        yield client


@pytest.mark.parametrize("model", MODELS)
def test_customer_gets_the_rest_of_their_aisle(trained, model):
    bought = {event["item_id"] for event in orders() if event["user_id"] == "c1"}
    answer = trained.read("recommendations", user_id="c1", model=model, n=6)
    assert (answer["model"], answer["version"]) == (model, 1)
    assert {item["item_id"] for item in answer["items"]} == {f"kitchen-{n}" for n in range(12)} - bought
    assert {item["source"] for item in answer["items"]} == {model}


@pytest.mark.parametrize("model", MODELS)
def test_first_purchase_of_a_new_customer_changes_their_next_list(trained, model):
    newcomer = {"user_id": f"new-{model}", "model": model, "n": 5}
    assert {item["source"] for item in trained.read("recommendations", **newcomer)["items"]} == {"popular"}
    trained.buy(newcomer["user_id"], "cycling-3")
    listed = trained.listed(**newcomer)
    assert {aisle_of(item) for item in listed} == {"cycling"}
    assert "cycling-3" not in listed


def test_sold_out_item_leaves_every_list_at_once(trained):
    lists = [("recommendations", {"user_id": "c0"}), ("recommendations", {}), ("popular", {"by": "trending"})]
    lists += [("similar-items", {"item_id": "garden-1"})]
    item = trained.listed(user_id="c0", exclude="garden-1")[0]
    for available in (False, True):
        trained.send_ok("PATCH", f"items/{item}", {"available": available})
        assert [item in trained.listed(path, n=100, **params) for path, params in lists] == [available] * 4


def test_cart_ranks_by_its_own_items_over_get_and_post(trained):
    cart = ["garden-1", "garden-2", "no such item"]
    listed = trained.listed(item_id=cart, n=5)
    assert {aisle_of(item) for item in listed} == {"garden"}
    assert not set(listed) & set(cart)
    assert [
        item["item_id"] for item in trained.write("recommendations", {"item_ids": cart, "n": 5})["items"]
    ] == listed


@pytest.mark.parametrize("model", MODELS)
def test_similar_items_share_the_aisle(trained, model):
    listed = trained.listed("similar-items", item_id="kitchen-2", model=model, n=5)
    assert {aisle_of(item) for item in listed} == {"kitchen"}
    assert "kitchen-2" not in listed


def test_long_list_is_full_distinct_and_best_first(trained):
    items = trained.read("recommendations", user_id="c2", model="item_knn", n=30)["items"]
    assert len({item["item_id"] for item in items}) == 30
    assert [item["score"] for item in items] == sorted((item["score"] for item in items), reverse=True)
    assert items[-1]["source"] == "popular"


def test_explanation_names_items_of_the_history_and_adds_up(trained):
    bought = {event["item_id"] for event in orders() if event["user_id"] == "c1"}
    best = trained.read("recommendations", user_id="c1", model="item_knn", explain=True)["items"][0]
    assert {item for reason in best["explanation"] for item in reason["item_ids"]} <= bought
    assert sum(reason["share"] for reason in best["explanation"]) == pytest.approx(best["score"], rel=1e-4)


def test_unknown_model_names_those_that_exist(trained):
    problem = trained.get("/v1/recommendations?model=ease").json()
    assert problem["status"] == 404
    assert "item_knn" in problem["detail"]


def test_empty_shop_and_untrained_service_still_answer(client):
    empty = client.read("recommendations", user_id="ann")
    assert (empty["items"], empty["version"], empty["model"]) == ([], None, "auto")
    assert client.listed("similar-items", item_id="mug") == client.listed("popular", by="rating") == []
    client.write("items", {"item_id": "untouched"})
    client.buy("bob", "mug")
    items = client.read("recommendations", user_id="ann")["items"]
    assert [(item["item_id"], item["source"]) for item in items] == [
        ("mug", "popular"),
        ("untouched", "catalogue"),
    ]


def test_what_was_bought_rated_or_disliked_is_left_out(client):
    kinds = {
        "viewed": "view",
        "bought": "purchase",
        "loved": "purchase",
        "disliked": "dislike",
        "sent back": "purchase",
    }
    client.write(
        "events", [{"user_id": "ann", "item_id": item, "type": kind} for item, kind in kinds.items()]
    )
    client.buy("ann", "sent back", type="return")
    client.buy("ann", "partly sent back", value=3)
    client.buy("ann", "partly sent back", type="return", value=1)
    client.write("ratings", [{"user_id": "ann", "item_id": item, "rating": 5} for item in ("rated", "loved")])
    assert client.listed(user_id="ann") == ["viewed"]
    assert set(client.listed(user_id="ann", repeats=True)) == {
        "viewed",
        "bought",
        "loved",
        "partly sent back",
    }


def test_popularity_counts_baskets_not_units_and_a_view_counts_less(client):
    client.buy("wholesaler", "bulk", "bulk", "bulk", value=10_000)
    for user in "abc":
        client.buy(user, "seen", type="view")
    for user in "ab":
        client.buy(user, "steady")
    assert client.listed("popular") == ["steady", "bulk", "seen"]


def test_the_first_live_sales_after_an_old_export_do_not_displace_its_bestsellers(client):
    old = [
        {"user_id": n, "item_id": "classic" if n % 3 else "steady", "timestamp": 1.3e9 + n * 3600}
        for n in range(600)
    ]
    client.write("events", [event | {"type": "purchase"} for event in old])
    for user in "abcdefgh":
        client.buy(user, "fluke")
    assert client.listed("popular") == ["classic", "steady", "fluke"]


def test_trending_and_best_rated_differ_from_bestselling(client):
    def sale(item, n, day):
        return {
            "user_id": f"{item}{n}",
            "item_id": item,
            "type": "purchase",
            "timestamp": 1.7e9 + day * 86_400,
        }

    client.write(
        "events",
        [sale("classic", n, n // 10) for n in range(1000)] + [sale("riser", n, 99) for n in range(25)],
    )
    ratings = [("gem", 5)] * 20 + [("fluke", 5)] + [("classic", 3)] * 20
    old = [
        {"user_id": n, "item_id": item, "rating": r, "timestamp": 1.7e9}
        for n, (item, r) in enumerate(ratings)
    ]
    client.write("ratings", old)
    leaders = [client.listed("popular", by=by)[0] for by in ("bestselling", "trending", "rating")]
    assert leaders == ["classic", "riser", "gem"]


def test_shares_of_a_fallback_item_add_up_to_its_lowered_score(client):
    stock(client).train("near", "item_knn")
    items = client.read("recommendations", model="near", item_id="kitchen-0", n=30, explain=True)["items"]
    assert {"near", "popular"} <= {item["source"] for item in items}
    for item in items:
        assert sum(reason["share"] for reason in item["explanation"]) == pytest.approx(
            item["score"], abs=1e-3
        )
