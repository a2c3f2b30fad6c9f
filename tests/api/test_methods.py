"""The worked examples of docs/methods.md, and every algorithm, through the service."""

import math
import random

import pytest

from app.algorithms.table import ALGORITHMS
from app.settings import Settings
from tests import shops
from tests.service import KEY, running

TEXTBOOK = {
    "Alice": (5, 3, 4, 4),
    "User1": (3, 1, 2, 3, 3),
    "User2": (4, 3, 4, 3, 5),
    "User3": (3, 3, 1, 5, 4),
    "User4": (1, 5, 5, 2, 1),
}


def rate(client, table):
    rows = [
        {"user_id": user, "item_id": f"I{place}", "rating": rating}
        for user, ratings in table.items()
        for place, rating in enumerate(ratings, 1)
    ]
    client.write("ratings", rows)
    return client


def predicted(client, model, user_id="Alice", item_id="I5"):
    asked = {"model": model, "pairs": [{"user_id": user_id, "item_id": item_id}], "explain": True}
    return client.write("predictions", asked)["predictions"][0]


def total(answer):
    return sum(reason["share"] for reason in answer["explanation"])


def test_user_neighbours_of_the_textbook(client):
    rate(client, TEXTBOOK)
    for combine, rating in (("mean", 4.0), ("adjusted", 4.8720)):
        client.train("user_knn", similarity="pearson", k=2, shrinkage=0, combine=combine)
        answer = predicted(client, "user_knn")
        assert (answer["rating"], total(answer)) == pytest.approx((rating, rating), abs=5e-5)
        assert {reason.get("user_id") for reason in answer["explanation"]} - {None} == {"User1", "User2"}
    users = client.read("similar-users", user_id="Alice", model="user_knn")["users"]
    assert [(user["user_id"], round(user["score"], 4)) for user in users] == [
        ("User1", 0.8528),
        ("User2", 0.7071),
    ]
    # Only positive similarities count, so -0.7921 shows from the opposite taste; User3's 0 never does.
    rate(client, {"Opposite": [6 - rating for rating in TEXTBOOK["Alice"]]})
    users = client.read("similar-users", user_id="Opposite", model="user_knn")["users"]
    assert [(user["user_id"], round(user["score"], 4)) for user in users] == [("User4", 0.7921)]


def test_item_neighbours_of_the_textbook(client):
    rate(client, TEXTBOOK)
    for combine, rating in (("mean", 4.5), ("weighted", 4.6502)):
        client.train("item_knn", similarity="adjusted_cosine", k=2, shrinkage=0, combine=combine)
        answer = predicted(client, "item_knn")
        assert (answer["rating"], total(answer)) == pytest.approx((rating, rating), abs=5e-5)
    items = client.read("similar-items", item_id="I5", model="item_knn")["items"]
    found = [(item["item_id"], round(item["score"], 4)) for item in items if item["source"] == "item_knn"]
    assert found == [("I1", 0.8049), ("I4", 0.4331)]


def test_naive_bayes_of_the_textbook(client):
    others = [(2, 4, 2, 2, 4), (1, 3, 3, 5, 1), (4, 5, 2, 3, 3), (1, 1, 5, 2, 1)]
    rate(client, {"Alice": (1, 3, 3, 2)} | {f"User{n}": row for n, row in enumerate(others)})
    client.train("naive_bayes", smoothing=0)
    answer = predicted(client, "naive_bayes")
    likelihoods = {reason["label"]: reason["figures"]["likelihood"] for reason in answer["explanation"]}
    assert likelihoods == pytest.approx({"1": 0.125, "2": 0, "3": 0, "4": 0, "5": 0})
    assert (answer["rating"], answer["source"]) == (pytest.approx(1), "naive_bayes")


def test_rule_of_the_textbook(client):
    for user_id, basket in enumerate(["135", "135", "45", "23"]):
        client.buy(user_id, *(f"I{n}" for n in basket))
    client.train("rules")
    items = client.read("bought-together", item_id="I1", model="rules")["items"]
    (rule,) = (item for item in items if item["item_id"] == "I5")
    assert (rule["support"], rule["confidence"], rule["lift"]) == pytest.approx((0.5, 1, 4 / 3))


def test_term_seen_half_as_often_as_the_commonest_in_two_of_eight_items_weighs_one(client):
    texts = ["kettle", "kettle " * 3 + "steel " * 6, *(f"thing{letter}" for letter in "abcdef")]
    client.write("items", [{"item_id": n, "description": text} for n, text in enumerate(texts)])
    client.buy("ann", "0")
    client.train("content")
    (item,) = client.read("recommendations", user_id="ann", model="content", explain=True, n=1)["items"]
    (term,) = item["explanation"]
    assert (item["item_id"], term["label"], term["figures"]) == ("1", "kettle", {"tf_idf": pytest.approx(1)})


@pytest.fixture(scope="module")
def full_shop(tmp_path_factory):
    """Orders, item text, and ratings in which each customer likes their own aisle."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("shop"), api_key=KEY, auto_train=False)
    chance, item_ids = random.Random(0), [item["item_id"] for item in shops.items()]
    ratings = [
        {
            "user_id": f"c{customer}",
            "item_id": item_id,
            "rating": chance.choice((4, 5) if item_id.startswith(aisle) else (1, 2)),
            "timestamp": shops.START + chance.randrange(90 * 86_400),
        }
        for customer, aisle in enumerate(list(shops.AISLES) * 30)
        for item_id in chance.sample(item_ids, 14)
        if customer or not item_id.endswith("-0")
    ]
    with running(settings) as client:
        shops.stock(client).write("ratings", ratings)
        yield client


@pytest.mark.parametrize("name", ALGORITHMS)
def test_algorithm_trains_as_a_job_and_does_what_it_declares(full_shop, name):
    client = full_shop
    result = client.train(name)
    (abilities,) = (
        each["abilities"] for each in client.read("algorithms")["algorithms"] if each["name"] == name
    )
    if name in {"mf_sgd", "mf_als", "mf_bayes", "svd", "implicit_als"}:
        assert len(result["loss"]) > 1
        assert result["loss"][-1] < result["loss"][0]

    answer = client.read("recommendations", user_id="c0", model=name, explain=True, n=3, repeats=True)
    first = answer["items"][0]
    assert (answer["version"], first["source"]) == (1, name)
    assert name == "popular" or shops.aisle_of(first["item_id"]) == "garden"
    assert total(first) == pytest.approx(first["score"], rel=1e-3, abs=1e-4)

    pairs = [{"user_id": "c0", "item_id": item_id} for item_id in ("garden-0", "kitchen-0")]
    responses = {
        "predict": client.post("/v1/predictions", json={"model": name, "pairs": pairs, "explain": True}),
        "similar_items": client.get("/v1/similar-items", params={"model": name, "item_id": "garden-1"}),
        "map": client.get(f"/v1/models/{name}/map"),
    }
    for ability, response in responses.items():
        assert response.status_code == (200 if ability in abilities else 422), (ability, response.text)
        assert ability in abilities or "item_knn" in response.json()["detail"]
    if "predict" in abilities:
        liked, disliked = responses["predict"].json()["predictions"]
        assert name == "popular" or liked["rating"] > disliked["rating"] + 1
        for prediction in (liked, disliked):
            assert (prediction["source"], prediction["fallback"]) == (name, False)
            assert total(prediction) == pytest.approx(prediction["rating"], abs=1e-3)


@pytest.mark.parametrize(
    ("method", "figure"),
    [
        ("pca", "explained_variance"),
        ("mds", "stress"),
        ("similarity_mds", "stress"),
        ("lle", "reconstruction_error"),
    ],
)
def test_map_puts_items_of_one_aisle_together(full_shop, method, figure):
    full_shop.train("drawn", "mf_als", factors=3)
    drawn = full_shop.read("models/drawn/map", method=method, n=30)
    assert (len(drawn["items"]), figure in drawn) == (30, True)
    for item in drawn["items"]:
        others = (other for other in drawn["items"] if other is not item)
        nearest = min(others, key=lambda other: math.hypot(other["x"] - item["x"], other["y"] - item["y"]))
        assert nearest["category"] == item["category"]


def test_map_needs_a_trained_model_and_a_bounded_size(client):
    statuses = [
        client.get(f"/v1/models/{path}").status_code for path in ("auto/map", "x/map", "auto/map?n=501")
    ]
    assert statuses == [409, 404, 422]
    client.train()
    for method in ("pca", "mds", "similarity_mds", "lle"):
        assert client.read("models/auto/map", method=method)["items"] == []


@pytest.mark.parametrize(("lowest", "highest"), [(1, 5), (0, 10), (-10, 10)])
def test_prediction_is_clipped_to_the_scale_and_says_so(client, lowest, highest):
    near = highest - 1
    rate(client, {"Alice": (highest, near), "bob": (lowest + 1, lowest, highest)})
    client.train("user_knn", shrinkage=0, combine="adjusted")
    answer = predicted(client, "user_knn", item_id="I3")
    unclipped = (highest + near) / 2 + highest - (2 * lowest + 1 + highest) / 3
    (clipping,) = (reason for reason in answer["explanation"] if reason.get("label") == "clipped_to_scale")
    assert (answer["rating"], clipping["share"]) == (highest, pytest.approx(highest - unclipped))
    assert total(answer) == pytest.approx(highest)


@pytest.mark.parametrize(("lowest", "highest"), [(0, 10), (-10, 10)])
def test_every_predictor_follows_an_inferred_scale(client, lowest, highest):
    chance, ends = random.Random(0), [(lowest, lowest + 1), (highest - 1, highest)]
    client.write("items", [{"item_id": f"I{n}", "title": ("odd", "even")[n % 2]} for n in range(1, 9)])
    table = {f"u{user}": [chance.choice(ends[(user + n) % 2]) for n in range(8)] for user in range(40)}
    rate(client, table | {"Alice": table["u0"][:6]})
    for algorithm in client.read("algorithms")["algorithms"]:
        if "predict" in algorithm["abilities"] and (name := algorithm["name"]) not in {"popular", "hybrid"}:
            client.train(name)
            low, high = (predicted(client, name, item_id=item_id) for item_id in ("I7", "I8"))
            margin = (highest - lowest) / 3
            assert lowest <= low["rating"] < lowest + margin, name
            assert highest - margin < high["rating"] <= highest, name
            assert (high["source"], total(high)) == (name, pytest.approx(high["rating"], abs=1e-3))


def test_rating_posted_a_moment_ago_moves_the_prediction(full_shop):
    full_shop.train("fresh", "mf_als")
    assert predicted(full_shop, "fresh", "newcomer", "garden-0")["source"] == "item_mean"
    liked = {"garden-1": 5, "garden-2": 5, "kitchen-1": 1, "cycling-1": 1}
    rows = [{"user_id": "newcomer", "item_id": item, "rating": rating} for item, rating in liked.items()]
    full_shop.write("ratings", rows)
    garden, kitchen = (predicted(full_shop, "fresh", "newcomer", f"{a}-0") for a in ("garden", "kitchen"))
    assert (garden["source"], garden["rating"] > 3.5, kitchen["rating"] < 2.5) == ("fresh", True, True)


def test_each_fallback_is_named_with_its_cause_in_the_order_asked(client):
    assert predicted(client, "auto")["source"] == "scale_middle"
    rate(client, {"Alice": (5, 4), "bob": (3,)})
    pairs = [("Alice", "none"), ("nobody", "I1"), ("Alice", "I1"), ("nobody", "none")]
    answer = client.write("predictions", {"pairs": [{"user_id": u, "item_id": i} for u, i in pairs]})
    assert (answer["version"], answer["scale"]) == (None, [1, 5])
    assert [(row["source"], row["rating"], row["reason"]) for row in answer["predictions"]] == [
        ("user_mean", 4.5, "The item is unknown."),
        ("item_mean", 4, "No rating model is trained yet."),
        ("item_mean", 4, "No rating model is trained yet."),
        ("global_mean", 4, "The item is unknown."),
    ]


def test_hybrid_refuses_what_none_of_its_parts_can_do(client):
    rate(client, TEXTBOOK).train("hybrid", parts=["rules"])
    response = client.post("/v1/predictions", json={"model": "hybrid", "pairs": []})
    assert (response.status_code, "mf_als" in response.json()["detail"]) == (422, True)
    assert client.get("/v1/similar-items?model=hybrid&item_id=I1").status_code == 200


def test_zero_switches_a_floor_or_a_penalty_off(client):
    rate(client, TEXTBOOK | {"User1": (3, 1, 2, 3, 3, 5)})
    for name, params in (
        ("user_knn", {"similarity": "minkowski", "order": "inf"}),
        ("item_knn", {"similarity": "cosine"}),
        ("mf_bayes", {"regularization": 0}),
        ("rules", {}),
    ):
        client.train(name, min_support=0, **params)
        items = client.read("recommendations", user_id="User2", model=name)["items"]
        assert [(item["item_id"], item["source"]) for item in items] == [("I6", name)]


@pytest.mark.parametrize(
    ("params", "cure"), [({"neighbors": 5}, "k, min_similarity"), ({"order": 0}, "infinity")]
)
def test_wrong_parameter_is_told_the_right_ones(full_shop, params, cure):
    response = full_shop.post("/v1/models/user_knn/train", json={"params": params})
    assert (response.json()["field"], cure in response.json()["detail"]) == (
        f"params.{next(iter(params))}",
        True,
    )


def test_too_many_pairs_are_refused(client):
    pairs = [{"user_id": 1, "item_id": 1}]
    for body in ({"pairs": pairs * 10_001}, {"pairs": pairs * 1001, "explain": True}):
        assert client.post("/v1/predictions", json=body).status_code == 413


def test_similar_users_need_no_training_and_follow_the_data(client):
    client.buy("ann", "a", "b", "c")
    client.buy("bob", "a", "x", "y")
    client.buy("cat", "z")

    def alike(user_id):
        return [user["user_id"] for user in client.read("similar-users", user_id=user_id)["users"]]

    assert (alike("ann"), alike("nobody")) == (["bob"], [])
    client.buy("cat", "a", "b", "c")
    assert alike("ann") == ["cat", "bob"]
    client.send_ok("DELETE", "users/cat")
    assert alike("ann") == ["bob"]
    client.train("popular")
    assert "user_knn" in client.get("/v1/similar-users?user_id=ann&model=popular").json()["detail"]


@pytest.mark.parametrize(
    ("name", "params", "cure"),
    [
        ("mf_als", {"factors": 512, "iterations": 5000, "ensemble": 16}, "Lower factors"),
        ("mf_bayes", {"factors": 512, "iterations": 5000, "ensemble": 16}, "Lower factors"),
        ("mf_sgd", {"learning_rate": 100}, "Lower learning_rate"),
    ],
)
def test_endless_or_diverging_training_fails_with_its_cure(full_shop, name, params, cure):
    job = full_shop.finished(full_shop.write("models/bad/train", {"algorithm": name, "params": params}))
    assert (job["status"], cure in job["error"]) == ("failed", True)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_huge_number_for_any_parameter_is_refused_before_a_job_exists(full_shop, name):
    (schema,) = (
        each["params"] for each in full_shop.read("algorithms")["algorithms"] if each["name"] == name
    )
    for parameter in schema["properties"]:
        body = {"algorithm": name, "params": {parameter: 10**12}}
        response = full_shop.post("/v1/models/huge/train", json=body)
        assert (response.status_code, f"params.{parameter}" in response.text) == (422, True), parameter
    assert full_shop.get("/v1/models/huge").status_code == 404
