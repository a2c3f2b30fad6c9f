"""The commands that ask a model."""

import pytest

from tests.api.test_methods import TEXTBOOK, rate
from tests.cli.test_commands import run  # noqa: F401


def test_bought_together_prints_the_figures_of_the_rule(run, client):  # noqa: F811
    for user_id, basket in enumerate(["135", "135", "45", "23"]):
        client.buy(user_id, *(f"I{n}" for n in basket))
    run("train", "rules")
    (row,) = (line for line in run("bought-together", "I1", "--model", "rules").splitlines() if "I5" in line)
    assert row.split()[-4:] == ["0.5", "1", "1.333", "rules"]
    run("train", "popular")
    assert "These can: auto, rules" in run("bought-together", "I1", "--model", "popular")


def test_predict_similar_users_and_map_answer_as_the_service_does(run, client):  # noqa: F811
    rate(client, TEXTBOOK)
    params = ("similarity=pearson", "k=2", "shrinkage=0", "combine=adjusted")
    run("train", "user_knn", *(f"--param={param}" for param in params))
    (answer,) = run("predict", "Alice", "I5", "--model", "user_knn", "--json")["predictions"]
    assert answer["rating"] == pytest.approx(4.8720, abs=5e-5)
    assert "User1 (+0.328)" in run("predict", "Alice", "I5", "--model", "user_knn", "--explain")
    assert run("similar-users", "Alice", "--model", "user_knn").split()[2:] == [
        "User1",
        "0.8528",
        "User2",
        "0.7071",
    ]
    run("train", "svd", "--param", "factors=2")
    assert run("map", "svd", "--json") == client.read("models/svd/map")


def test_evaluate_prints_each_model_beside_the_bestsellers(run, client):  # noqa: F811
    rate(client, TEXTBOOK)
    printed = run("evaluate", "item_knn", "--split", "k-fold", "--folds", 3)
    assert "On 24 ratings" in printed
    assert [line.split()[0] for line in printed.splitlines()[-3:]] == ["model", "item_knn", "bestsellers"]
