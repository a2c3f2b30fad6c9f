"""Kinds of fault that recommenders are known for, and that no test of a single feature would catch."""

import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.serving import pipeline
from app.serving.options import RecommendationRequest
from app.settings import Settings
from app.shop import lists, storefront
from app.shop.shop import Shop
from tests import shops
from tests.service import KEY, Client, eventually, running
from tests.shops import START, aisle_of

LISTS = [
    ("recommendations", {"user_id": "c0"}),
    ("recommendations", {}),
    ("similar-items", {"item_id": "garden-0"}),
    ("bought-together", {"item_id": "garden-0"}),
    ("popular", {}),
]


@pytest.fixture
def trained(client):
    shops.stock(client).train()
    return client


def test_a_few_likes_give_personal_lists_with_no_setting_and_no_request_to_train(tmp_path):
    likes = {"ann": "ab", "bob": "abc", "cy": "abc", "dee": "xy", "ed": "xyz", "flo": "xyz", "gus": "xyz"}
    with running(Settings(data_dir=tmp_path, api_key=KEY)) as client:
        client.write("ratings", [{"user_id": u, "item_id": i, "rating": 5} for u in likes for i in likes[u]])
        client.write("items", {"item_id": "newest"})
        eventually(lambda: client.read("recommendations")["version"])
        assert [client.listed(user_id=user, n=1) for user in ("ann", "dee")] == [["c"], ["z"]]


def test_zero_one_or_two_events_train_and_answer_even_with_more_factors_than_items(client):
    for bought in ([], ["garden-0"], ["garden-1"]):
        if bought:
            client.buy("c0", *bought)
        client.train()
        client.train("implicit_als", factors=64)
        for path, params in [*LISTS, ("recommendations", {"item_id": "garden-0", "model": "implicit_als"})]:
            assert all(math.isfinite(item["score"]) for item in client.read(path, **params)["items"])
    assert (client.listed(user_id="c0"), client.listed(item_id="garden-0")) == ([], ["garden-1"])


def test_stats_say_which_events_teach_nothing_and_why(client):
    client.send_ok("PATCH", "config", {"event_types": {"view": 0}})
    client.buy("ann", "mug", "pot", type="view")
    client.write("ratings", {"user_id": "ann", "item_id": "pan", "rating": 2})
    stats = client.read("stats")
    (unused,) = stats["unused"]
    assert (unused["events"], "view has weight 0" in unused["reason"]) == (2, True)
    assert any("like threshold" in warning for warning in stats["warnings"])


def test_hidden_deleted_or_moved_item_is_gone_from_or_moved_in_every_list(trained):
    def lists_with(item_id, **options):
        return {item_id in trained.listed(path, n=100, **params, **options) for path, params in LISTS}

    hidden, ignored, deleted, moved = trained.listed(user_id="c0", category="garden", exclude="garden-0", n=4)
    assert all(lists_with(each, category="garden") == {True} for each in (hidden, ignored, deleted, moved))
    trained.send_ok("PATCH", f"items/{hidden}", {"available": False})
    trained.send_ok("PATCH", f"items/{ignored}", {"ignored": True})
    trained.send_ok("DELETE", f"items/{deleted}")
    trained.send_ok("PATCH", f"items/{moved}", {"categories": ["sale"]})
    assert all(lists_with(each, pins=each) == {False} for each in (hidden, ignored, deleted))
    assert (lists_with(moved, category="garden"), lists_with(moved, category="sale")) == ({False}, {True})


def test_new_item_has_neighbours_and_is_recommended_at_once(trained):
    trained.write("items", {"item_id": "new", "title": "kitchen whisk deluxe", "categories": ["kitchen"]})
    assert {aisle_of(item) for item in trained.listed("similar-items", item_id="new", n=5)} == {"kitchen"}
    assert "new" in trained.listed(user_id="c1")
    assert "new" not in trained.listed(user_id="c0", n=6)


def test_later_pages_repeat_nothing_across_replicas_events_and_models(trained, settings):
    changes = [
        lambda: trained.buy("reader", "cycling-1", "cycling-2", type="view"),
        lambda: trained.write("items", {"item_id": "late", "title": "garden spade"}),
        trained.train,
        lambda: None,
    ]
    trained.buy("reader", "garden-1", type="view")
    with running(settings, worker=False) as other:
        seen, cursor = [], {}
        for replica, change in zip([trained, other] * 2, changes, strict=True):
            page = replica.read("recommendations", user_id="reader", **cursor)
            seen += [item["item_id"] for item in page["items"]]
            cursor = {"cursor": page["next_cursor"]}
            change()
    assert sorted(seen) == sorted(["late", *(item["item_id"] for item in shops.items())])
    assert page["next_cursor"] is None


def test_turning_popularity_down_shows_more_of_the_catalogue(client):
    chance, users = random.Random(0), range(300)
    events = [
        {"user_id": user, "item_id": item, "type": "purchase", "timestamp": START + chance.randrange(10**7)}
        for user in users
        for item in chance.choices(range(150), [1 / (n + 1) for n in range(150)], k=8)
    ]
    client.write("events", events)
    client.train("item_knn")
    sales = [sum(event["item_id"] == item for event in events) for item in range(150)]
    shown = [
        [
            int(item)
            for user in users[:40]
            for item in client.listed(user_id=user, model="item_knn", popularity=dial)
        ]
        for dial in (1, 0, -1)
    ]
    coverage, popularity = [len(set(each)) for each in shown], [sum(sales[i] for i in each) for each in shown]
    assert coverage[0] < coverage[1] < coverage[2]
    assert popularity[0] > popularity[1] > popularity[2]


def test_bot_that_touched_everything_gets_a_short_list_and_skews_nobody(trained):
    everything = [item["item_id"] for item in shops.items()]
    for day in range(10):
        trained.buy("bot", *everything[2:], timestamp=START + day * 9 * 86_400)
    trained.buy("bot", *["garden-5"] * 5000, type="view", timestamp=START + 89 * 86_400)
    trained.train()
    assert set(trained.listed(user_id="bot")) == set(everything[:2])
    for customer, aisle in enumerate(shops.AISLES):
        assert {aisle_of(item) for item in trained.listed(user_id=f"c{customer}", n=5)} == {aisle}
        for path in ("similar-items", "bought-together"):
            assert {aisle_of(item) for item in trained.listed(path, item_id=f"{aisle}-3", n=5)} == {aisle}


def test_concurrent_overlapping_batches_all_succeed_and_count_once(either_settings):
    events, items = shops.orders(30), shops.items()

    def post(port, seed):
        chance = random.Random(seed)
        with Client(port) as client:
            client.write("items", chance.sample(items, len(items)))
            return client.write("events", chance.sample(events, len(events)))["accepted"]

    # Each has a data folder of its own, unless the database lies in it.
    elsewhere = {"data_dir": either_settings.data_dir / "other"} if either_settings.database_url else {}
    with (
        running(either_settings, worker=False) as one,
        running(either_settings.model_copy(update=elsewhere), worker=False) as other,
        ThreadPoolExecutor(6) as pool,
    ):
        assert sum(pool.map(post, [one.port, other.port] * 3, range(6))) == len(events)
        eventually(lambda: one.read("stats")["events"] == other.read("stats")["events"] == len(events))


def test_events_out_of_order_give_the_same_lists(settings, tmp_path):
    events, answers = shops.orders(30), []
    shuffled = random.Random(0).sample(events, len(events))
    for name, batches in (("ordered", [events]), ("shuffled", [shuffled[::2], shuffled[1::2]])):
        with running(settings.model_copy(update={"data_dir": tmp_path / name})) as client:
            client.write("items", shops.items())
            for batch in batches:
                client.write("events", batch)
            client.train("ease", half_life_days=20)
            pages = [client.read(path, n=36, model="ease", **params) for path, params in LISTS[:2]]
            answers.append(
                {(n, i["item_id"]): i["score"] for n, each in enumerate(pages) for i in each["items"]}
            )
    assert answers[0] == pytest.approx(answers[1], rel=1e-3, abs=1e-5)


def test_no_request_fails_or_mixes_versions_while_a_model_is_swapped(client):
    shops.stock(client)
    request, expected, stop = {"user_id": "c0", "model": "swapped", "n": 20}, {}, threading.Event()
    for algorithm in ("item_knn", "popular"):
        version = client.train("swapped", algorithm)["version"]
        expected[version] = client.read("recommendations", **request)["items"]
    assert expected[1] != expected[2]
    served = []

    def ask():
        with Client(client.port) as own:
            while not stop.is_set():
                answer = own.read("recommendations", **request)
                assert answer["items"] == expected[answer["version"]]
                served.append(answer["version"])

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(ask) for _ in range(3)]
        try:
            for version in [1, 2] * 5:
                client.write("models/swapped/activate", {"version": version})
                eventually(lambda wanted=version: served[-1:] == [wanted] or any(r.done() for r in readers))
        finally:
            stop.set()
        for reader in readers:
            reader.result()


def test_text_that_does_not_help_does_not_lower_accuracy(client):
    chance, count = random.Random(0), 200
    # Each customer buys around one point of a ring of items. Their last purchase is held back.
    bought = {
        user: [(centre + step) % count for step in chance.sample(range(16), 7)]
        for user, centre in enumerate(chance.choices(range(count), k=600))
    }
    events = [
        {"user_id": user, "item_id": item, "type": "purchase", "timestamp": START + chance.randrange(10**7)}
        for user, items in bought.items()
        for item in items[:-1]
    ]
    client.write("events", events)

    def hit_rate(model):
        client.train(model)
        return sum(str(bought[u][-1]) in client.listed(user_id=u, model=model) for u in range(200)) / 200

    without_text = hit_rate("auto")
    words = ["red", "blue", "green", "large", "small", "linen", "steel", "oak"]
    client.write("items", [{"item_id": n, "title": " ".join(chance.sample(words, 3))} for n in range(count)])
    assert hit_rate("content") < 0.2 < 0.6 < without_text < hit_rate("auto") + 0.05


def test_more_customers_than_any_dense_matrix_could_hold_train_and_get_lists(client):
    # Customers × customers would be 90 GB, and customers × items 12 GB.
    lines = (f"{user},{user % 10_000 * 2 + side},purchase" for user in range(150_000) for side in (0, 1))
    assert client.upload("events", "\n".join(["user_id,item_id,type", *lines]))["status"] == "succeeded"
    client.train("user_knn")
    client.train("item_knn")
    client.buy("new", "14")
    for model in ("user_knn", "item_knn"):
        assert client.listed(user_id="new", model=model, n=1) == ["15"]
    assert {
        int(user["user_id"]) % 10_000 for user in client.read("similar-users", user_id="new")["users"]
    } == {7}


def test_slow_training_holds_up_no_import_and_can_be_stopped_for_the_next(client):
    events = [{"user_id": n % 3000, "item_id": n * n % 2999, "type": "view"} for n in range(10_000)]
    client.write("events", events)
    params = {"factors": 128, "iterations": 1000, "tolerance": 0, "ensemble": 5}
    slow = f"jobs/{client.write('models/implicit_als/train', {'params': params})['job_id']}"
    eventually(lambda: client.read(slow)["status"] == "running")
    waiting = client.write("models/popular/train", {})
    assert client.upload("items", "item_id,title\nmug,Mug")["status"] == "succeeded"
    assert client.write(f"{slow}/cancel")["status"] == "cancelled"
    assert client.finished(waiting)["status"] == "succeeded"


def test_impressions_that_cannot_be_stored_and_old_runs_stay_bounded(client, settings, monkeypatch):
    for n in range(25):
        variants = [{"name": "a"}, {"name": f"b{n}"}]
        client.send_ok("PUT", "scenarios/home", {"variants": variants})
    assert "runs 6 to 25" in client.get("/v1/scenario-reports/home?run=5").json()["detail"]
    monkeypatch.setattr(storefront, "MOST_WAITING", 50)
    # It is not serving, so nothing writes its impressions away.
    with Shop(settings) as shop:
        for user in range(80):
            lists.answer(shop, pipeline.recommend, RecommendationRequest(user_id=user, scenario="home"))
        shop.storefront.flush()
    assert sum(each["customers"] for each in client.read("scenario-reports/home")["variants"]) == 50
