import math
import statistics

import pytest

from tests.shops import START, stock

DAY = 86_400


def evaluated(client, **request):
    job = client.finished(client.write("evaluations", request))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def failure(client, **request):
    job = client.finished(client.write("evaluations", request))
    assert job["status"] == "failed"
    return job["error"]


def values(model):
    return {name: figure["value"] for name, figure in model["metrics"].items()}


def sell(client, day, **baskets):
    for user_id, items in baskets.items():
        client.buy(user_id, *items, timestamp=START + day * DAY)


@pytest.fixture
def small(client):
    """Before the cut a has 4 buyers, b 3, c 2 and d 1. After it, z outsells them all."""
    sell(client, 0, ann="a", bob="ab", cat="abc", dan="bcd", eve="a")
    sell(client, 9, ann="cza", bob="cz", eve="z", new="zb", other="z", third="z")
    return client


def test_figures_are_those_worked_out_by_hand_and_the_future_does_not_leak(small):
    result = evaluated(small, models=["popular"], test_share=0.5, n=2)
    assert (result["split"], result["cut"]) == ("time", "2023-11-23T22:13:20Z")
    assert (result["training_events"], result["held_out_events"], result["customers"]) == (10, 10, 3)
    # ann is offered b c and takes c z; bob is offered c d and takes c z; eve is offered b c and takes z.
    second = 1 / math.log2(3)
    ndcgs = [second / (1 + second), 1 / (1 + second), 0]
    popular, baseline = result["models"]
    assert values(popular) == values(baseline)
    assert values(baseline) == pytest.approx(
        {
            "ndcg": statistics.mean(ndcgs),
            "recall": 1 / 3,
            "precision": 1 / 3,
            "hit_rate": 2 / 3,
            "map": (1 / 4 + 1 / 2) / 3,
            "coverage": 3 / 5,
            "mean_popularity": (3 + 2 + 2 + 1 + 3 + 2) / 6 / 5,
        }
    )
    margin = 1.96 * statistics.stdev(ndcgs) / math.sqrt(3)
    assert baseline["metrics"]["ndcg"]["high"] == pytest.approx(statistics.mean(ndcgs) + margin, abs=1e-4)
    assert (baseline["model"], baseline["baseline"], baseline["lift"]) == ("bestsellers", True, None)
    assert (popular["lift"]["value"], popular["verdict"]) == (0, "unclear")


def test_with_repeats_buying_again_is_a_hit(small):
    (_, baseline) = evaluated(small, models=["popular"], test_share=0.5, n=1, repeats=True)["models"]
    assert values(baseline)["recall"] == pytest.approx(1 / 3 / 3)


def test_customer_with_no_list_counts_as_a_miss(client):
    sell(client, 0, ann="ab", bob="a")
    sell(client, 9, ann="z", bob="b")
    result = evaluated(client, models=["popular"], test_share=0.4)
    assert (result["customers"], values(result["models"][0])["hit_rate"]) == (2, 0.5)


def test_sold_out_items_and_unwanted_types_are_not_expected(small):
    small.write("items", {"item_id": "z", "available": False})
    small.write("events", {"user_id": "eve", "item_id": "d", "type": "view", "timestamp": START + 9 * DAY})
    asked = {"models": ["popular"], "test_share": 0.5, "n": 2}
    assert evaluated(small, **asked)["customers"] == 3
    result = evaluated(small, **asked, event_types=["purchase"])
    assert (result["customers"], values(result["models"][0])["recall"]) == (2, 1)


def test_model_that_learns_tastes_shows_its_lift_and_nothing_goes_into_service(client):
    stock(client).train("mine", "item_knn", k=20)
    result = evaluated(client, models=["mine", {"algorithm": "item_knn"}, "auto"], test_share=0.3)
    mine, fresh, auto, baseline = result["models"]
    assert [(m["model"], m["params"]) for m in (mine, fresh)] == [("mine", {"k": 20}), ("item_knn", {})]
    assert mine["lift"]["value"] == pytest.approx(values(mine)["ndcg"] / values(baseline)["ndcg"] - 1)
    assert 0 < mine["lift"]["low"] < mine["lift"]["value"] < mine["lift"]["high"]
    assert (mine["verdict"], auto["verdict"]) == ("better", "better")
    versions = {model["name"]: len(model["versions"]) for model in client.read("models")["models"]}
    assert versions == {"auto": 0, "mine": 1}


def test_big_shop_is_sampled_by_the_seed(client):
    stock(client)
    first, again, other = (
        evaluated(client, models=["popular"], split="leave_last_out", max_customers=25, seed=seed)
        for seed in (1, 1, 2)
    )
    assert (first["customers"], first["held_out_events"]) == (25, 90)
    assert values(first["models"][0]) == values(again["models"][0]) != values(other["models"][0])


def test_events_with_no_times_are_split_by_each_customers_last(client):
    client.upload("events", b"user_id,item_id\nann,a\nann,b\nbob,b\nbob,c\ncat,b\n")
    result = evaluated(client, models=["popular"], n=1)
    assert (result["split"], result["customers"]) == ("leave_last_out", 2)
    assert values(result["models"][0])["hit_rate"] == 0.5
    assert "leave_last_out" in failure(client, split="time")


def test_what_follows_the_last_choice_is_held_out_with_it(client):
    sell(client, 0, ann="a", bob="a", cat="b")
    sell(client, 1, ann="c", bob="b")
    client.write("events", {"user_id": "ann", "item_id": "c", "type": "return"})
    result = evaluated(client, models=["popular"], split="leave_last_out")
    assert (result["held_out_events"], result["customers"]) == (3, 1)


def test_k_fold_predicts_each_rating_once_without_having_seen_it(client):
    table = {"ann": (5, 1), "bob": (3, 2), "cat": (4, 3)}
    rows = [
        {"user_id": user, "item_id": item, "rating": rating}
        for user, ratings in table.items()
        for item, rating in zip("ab", ratings, strict=True)
    ]
    client.write("ratings", rows)
    means = {"algorithm": "popular", "params": {"shrinkage": 0}}
    result = evaluated(client, models=[means, "content"], split="k_fold", folds=6)
    assert (result["folds"], result["ratings"]) == (6, 6)
    # Each rating against the mean of the item's other two.
    errors = [1.5, 1.5, 0, 1.5, 0, 1.5]
    assert values(result["models"][0])["mae"] == pytest.approx(statistics.mean(errors))
    assert values(result["models"][0])["rmse"] == pytest.approx(math.hypot(*errors) / math.sqrt(6))
    assert "rmse" not in result["models"][1]["metrics"]


def test_shop_with_nobody_to_score_is_told_why(client):
    assert "nobody to score" in failure(client)
    client.buy("ann", "a")
    assert "nobody to score" in failure(client, split="k_fold")


def test_bad_evaluation_is_refused_at_once(client):
    for body, field in (
        ({"models": ["nobody"]}, "models.0.algorithm"),
        ({"models": ["auto", {"algorithm": "svd", "params": {"factors": 0}}]}, "models.1.params.factors"),
        ({"models": []}, "models"),
        ({"split": "random"}, "split"),
        ({"n": 1001}, "n"),
        ({"event_types": ["return"]}, "event_types"),
    ):
        problem = client.post("/v1/evaluations", json=body).json()
        assert (problem["status"], problem["field"]) == (422, field)
    assert client.read("jobs")["jobs"] == []
