import random
from collections import Counter

import pytest

from app.serving import pipeline
from app.serving.options import RecommendationRequest
from app.shop import lists
from app.shop.shop import Shop
from tests import shops
from tests.service import running

SPLIT = [
    {"name": "garden", "options": {"category": "garden"}},
    {"name": "kitchen", "options": {"category": "kitchen"}},
]


def store(client, name="home", **scenario):
    return client.send_ok("PUT", f"scenarios/{name}", scenario)


def show(client, user_id=None, **options):
    return client.write("recommendations", {"scenario": "home", "user_id": user_id, **options})


def following(answer, user_id, kind, **fields):
    item_id, list_id = answer["items"][0]["item_id"], answer["recommendation_id"]
    return {"user_id": user_id, "item_id": item_id, "type": kind, "recommendation_id": list_id, **fields}


@pytest.fixture
def shop(client):
    return shops.stock(client)


def test_change_to_a_scenario_shows_at_once_on_every_replica(shop, settings):
    with running(settings, worker=False) as other:
        for aisle in ("garden", "cycling"):
            store(shop, options={"category": aisle, "n": 3, "fields": ["categories"]})
            assert [item["fields"]["categories"] for item in show(other)["items"]] == [[aisle]] * 3
        assert [each["options"]["n"] for each in other.read("scenarios")["scenarios"]] == [3]
        shop.send_ok("DELETE", "scenarios/home")
        for path in ("scenarios/home", "scenario-reports/home", "popular?scenario=home"):
            assert other.get(f"/v1/{path}").status_code == 404


def test_request_narrows_a_scenarios_filter_and_replaces_its_length(shop):
    cheap = {"field": "price", "lte": 4}
    store(shop, options={"category": "garden", "n": 1, "filter": cheap, "exclude": ["garden-3"]})
    items = show(shop, n=10, filter={"field": "price", "gt": 1}, exclude=["garden-2"])["items"]
    assert [item["item_id"] for item in items] == ["garden-1"]
    assert len(show(shop, n=10, filter=None)["items"]) == 3


def test_scenario_chooses_its_kind_of_list_and_comes_back_as_it_was_stored(shop):
    shop.train("item_knn")
    dearer = {"and": [{"field": "price", "gt": {"viewed": "price"}}, {"not": {"field": "price", "in": [12]}}]}
    options = {"list": "similar-items", "model": "item_knn", "filter": dearer, "n": 2}
    assert store(shop, options=options)["options"] == shop.read("scenarios/home")["options"] == options
    answer = show(shop, item_ids=["garden-8"])
    assert (answer["model"], {item["item_id"] for item in answer["items"]}) == (
        "item_knn",
        {"garden-9", "garden-10"},
    )
    assert shop.get("/v1/recommendations?scenario=home").json()["field"] == "item_id"


@pytest.mark.parametrize(
    ("scenario", "status"),
    [
        ({"options": {"filter": {"field": "prise", "lt": 1}}}, 422),
        ({"variants": [SPLIT[0], {"name": "b", "options": {"fields": ["prise"]}}]}, 422),
        ({"variants": [SPLIT[0], {"name": "b", "options": {"model": "none"}}]}, 404),
        ({"variants": SPLIT[:1]}, 422),
        ({"variants": SPLIT[:1] * 2}, 422),
        ({"options": {"user_id": "ann"}}, 422),
    ],
)
def test_faulty_scenario_is_not_stored(shop, scenario, status):
    assert shop.put("/v1/scenarios/home", json=scenario).status_code == status
    assert shop.read("scenarios")["scenarios"] == []


def test_split_follows_the_weights_and_is_the_same_on_every_replica(shop, settings):
    store(shop, variants=[SPLIT[0] | {"weight": 3}, SPLIT[1]])
    answers = {f"u{n}": show(shop, f"u{n}", n=1) for n in range(300)}
    assert all(shops.aisle_of(each["items"][0]["item_id"]) == each["variant"] for each in answers.values())
    assert 50 < Counter(each["variant"] for each in answers.values())["kitchen"] < 100
    with running(settings, worker=False) as other:
        assert all(show(other, user)["variant"] == answers[user]["variant"] for user in list(answers)[:50])
    assert sum(each["impressions"] for each in shop.read("scenario-reports/home")["variants"]) == 350


def test_visitor_who_signs_up_keeps_their_variant_and_stays_one_customer(shop):
    store(shop, variants=SPLIT)
    before = {n: show(shop, f"visitor-{n}") for n in range(20)}
    shop.write("user-merges", [{"source_id": f"visitor-{n}", "target_id": f"new-{n}"} for n in before])
    assert [show(shop, f"new-{n}")["variant"] for n in before] == [
        each["variant"] for each in before.values()
    ]
    shop.write("events", following(before[0], "new-0", "purchase", price=5))
    report = shop.read("scenario-reports/home")
    totals = [
        sum(each[name] for each in report["variants"]) for name in ("customers", "impressions", "revenue")
    ]
    assert (totals, report["crossed_customers"]) == ([20, 40, 5], 0)


def test_report_counts_what_was_worked_out_by_hand(either_client):
    client = either_client
    client.write("items", {"item_id": "mug", "attributes": {"price": 7}})
    store(client)
    first, second, bobs, _, nobodys = (show(client, user) for user in ("ann", "ann", "bob", "cy", None))
    events = [
        *[following(first, "ann", "click")] * 2,
        following(second, "ann", "purchase", price=10, value=3),
        following(second, "ann", "return", price=10, value=1),
        following(bobs, "bob", "view"),
        following(bobs, "bob", "purchase"),
        following(nobodys, None, "purchase", basket_id="guest", price=100),
        following(client.read("recommendations"), "cy", "purchase"),
        following(bobs, "cy", "purchase", recommendation_id=bobs["recommendation_id"][:12] + "made up"),
    ]
    client.write("events", events)
    report = client.read("scenario-reports/home")
    (only,) = report["variants"]
    counts = [only[name] for name in ("customers", "impressions", "clicks", "buyers", "revenue")]
    assert counts == [3, 4, 2, 2, 27]
    values = [only[name]["value"] for name in ("click_rate", "conversion", "revenue_per_customer")]
    assert values == pytest.approx([1 / 2, 2 / 3, 9])
    assert report["anonymous"] == {"impressions": 1, "clicks": 0, "revenue": 100}


def test_report_credits_no_more_than_was_shown_and_no_negative_revenue(shop):
    store(shop)
    anns, bobs = show(shop, "ann"), show(shop, "bob")
    list_id = anns["recommendation_id"]
    same_day = [list_id[:-1] + digit for digit in "012"]
    other_day = list_id[:12] + "00001" + list_id[17:]
    events = [
        *(following(anns, "ann", "click", recommendation_id=made_up) for made_up in same_day),
        following(anns, "ann", "purchase", price=100, recommendation_id=other_day),
        following(anns, "ann", "purchase", price=5),
        following(bobs, "bob", "return", price=30),
    ]
    shop.write("events", events)
    (only,) = shop.read("scenario-reports/home")["variants"]
    assert [only[name] for name in ("impressions", "clicks", "revenue")] == [2, 1, 5]


def test_impressions_waiting_in_another_process_do_not_outlive_an_erasure(shop, settings):
    store(shop)
    with Shop(settings) as other:
        for user_id in ("c0", "c1"):
            lists.answer(other, pipeline.recommend, RecommendationRequest(user_id=user_id, scenario="home"))
        shop.send_ok("DELETE", "users/c0")
        other.storefront.flush()
    assert shop.get("/v1/user-exports?user_id=c0").status_code == 404
    assert len(shop.read("user-exports", user_id="c1")["impressions"]) == 1


def test_new_variants_start_a_new_run_and_the_old_report_stays(shop):
    assert store(shop, variants=SPLIT)["run"] == store(shop, variants=SPLIT, description="Same")["run"] == 1
    earlier = show(shop, "ann")
    assert store(shop, variants=SPLIT[::-1])["run"] == 2
    shop.write("events", following(earlier, "ann", "click"))
    old, new = (shop.read("scenario-reports/home", **run) for run in ({"run": 1}, {}))
    assert [sum(each["clicks"] for each in report["variants"]) for report in (old, new)] == [1, 0]
    assert (old["ended_at"], new["ended_at"]) == (new["started_at"], None)
    assert new["variants"][1]["lift"]["conversion"] == dict.fromkeys(("value", "low", "high")) | {
        "verdict": "unclear"
    }
    assert shop.get("/v1/scenario-reports/home?run=3").status_code == 404


def test_simulated_traffic_shows_its_known_lift_and_none_for_an_equal_variant(shop):
    store(shop, options={"n": 1}, variants=[SPLIT[0], SPLIT[1], SPLIT[0] | {"name": "garden-again"}])
    chance, appeal, events = random.Random(0), {"garden": 1, "kitchen": 2}, []
    for user in map(str, range(1200)):
        answers = [show(shop, user) for _ in range(chance.choice([1, 1, 1, 3]))]
        liking = appeal[shops.aisle_of(answers[0]["items"][0]["item_id"])]
        keenness = chance.uniform(0, 0.4)
        events += [following(each, user, "click") for each in answers if chance.random() < keenness * liking]
        if chance.random() < 0.15 * liking:
            events.append(following(answers[-1], user, "purchase", price=chance.uniform(10, 50)))
    shop.write("events", events)
    _, better, equal = shop.read("scenario-reports/home")["variants"]
    for variant, truth, verdict in ((better, 1, "better"), (equal, 0, "unclear")):
        for lift in variant["lift"].values():
            assert lift["low"] < truth < lift["high"]
            assert lift["verdict"] == verdict


def test_customers_export_has_all_that_is_stored_and_erasure_leaves_none_of_it(either_client):
    client = either_client
    client.buy("visitor", "mug")
    client.buy("bob", "pot")
    store(client)
    for user in ("visitor", "visitor", "bob", "passer-by"):
        show(client, user)
    client.write("ratings", {"user_id": "ann", "item_id": "pot", "rating": 4})
    client.write("user-merges", {"source_id": "visitor", "target_id": "ann"})
    data = client.read("user-exports", user_id="ann")
    assert (data["merged_ids"], len(data["events"]), len(data["ratings"])) == (["visitor"], 1, 1)
    assert {seen["scenario"] for seen in data["impressions"]} == {"home"}
    assert sum(seen["lists"] for seen in data["impressions"]) == 2
    for user in ("ann", "passer-by"):
        client.send_ok("DELETE", f"users/{user}")
    for user in ("ann", "visitor", "passer-by"):
        assert client.get(f"/v1/user-exports?user_id={user}").status_code == 404
    assert client.read("scenario-reports/home")["variants"][0]["impressions"] == 1


def test_widget_outlives_the_model_that_its_scenario_names(shop):
    shop.train("trial", "popular")
    store(shop, options={"model": "trial", "n": 2})
    assert (show(shop)["model"], shop.read("stats")["warnings"]) == ("trial", [])
    shop.send_ok("DELETE", "models/trial")
    answer = show(shop, "c0")
    assert (answer["model"], len(answer["items"])) == ("auto", 2)
    mail = shop.get("/v1/exports", params={"kind": "recommendations", "format": "jsonl", "scenario": "home"})
    assert len(mail.text.splitlines()) == 2 * 90
    (warning,) = shop.read("stats")["warnings"]
    assert "home names the model trial" in warning
    assert shop.get("/v1/popular?scenario=home&model=trial").status_code == 404
