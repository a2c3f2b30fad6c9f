import numpy as np
import pytest

from app.algorithms.popular import Popular, PopularParams
from app.algorithms.prediction import explain_ratings, predict_for_each
from tests.algorithms.datasets import dataset_of
from tests.algorithms.ratings import fit, from_table, scale, stranger

DATA = from_table([[5, 1, 5, np.nan], [1, 5, 1, np.nan], [5, 1, 3, np.nan]])
NOBODY = stranger([], [])


def tally(data):
    return Popular.fit(data, PopularParams(shrinkage=0))


def predict(model, query, items, data=DATA):
    return predict_for_each(model, tally(data), [query], data, [np.array(items, np.int32)])[0]


def test_each_item_says_where_its_rating_came_from():
    ratings, sources, reasons = predict(fit("svd", DATA, factors=3), stranger([0, 1], [4, 1]), [0, 3, -1])
    assert ratings == pytest.approx([4, 2.5, 2.5], abs=1e-4)
    assert sources == ["model", "user_mean", "user_mean"]
    assert reasons == [None, "Nobody has rated the item.", "The item is unknown."]


@pytest.mark.parametrize(
    ("trained", "reason"),
    [(True, "The customer has rated nothing."), (False, "No rating model is trained yet.")],
)
def test_a_new_customer_gets_the_items_mean_or_the_shops(trained, reason):
    ratings, sources, reasons = predict(fit("mf_als", DATA) if trained else None, NOBODY, [0, 3])
    assert ratings == pytest.approx([11 / 3, 3])
    assert (sources, reasons[0]) == (["item_mean", "global_mean"], reason)


def test_a_shop_without_ratings_gives_the_middle_of_its_scale():
    ratings, sources, _ = predict(None, NOBODY, [0, -1], dataset_of([0], [0], feedback=scale(-10, 4)))
    assert (ratings.tolist(), sources) == ([-3, -3], ["scale_middle"] * 2)


def test_ratings_are_clipped_to_the_scale():
    model, narrow = fit("svd", DATA, factors=3), from_table([[2, 4, 3]], feedback=scale(2, 4))
    assert predict(model, stranger([0, 1], [5, 1]), [0, 1], narrow).ratings.tolist() == [4, 2]


def test_the_customers_mean_counts_only_their_latest_rating_of_an_item():
    assert predict(None, stranger([0, 1, 0], [1, 2, 5]), [-1]).ratings == pytest.approx([3.5])


def test_no_items_give_no_predictions():
    assert [len(part) for part in predict(fit("mf_als", DATA), stranger([0], [5]), [])] == [0, 0, 0]


@pytest.mark.parametrize(("item", "first_label"), [(2, "global_mean"), (3, "user_mean"), (-1, "user_mean")])
def test_an_explanation_adds_up_to_the_rating_whatever_its_source(item, first_label):
    model, query = fit("mf_als", DATA), stranger([0, 1], [4, 1])
    predicted = predict(model, query, [item])
    (reasons,) = explain_ratings(model, query, DATA, np.array([item], np.int32), predicted)
    assert reasons[0].label == first_label
    assert sum(reason.share for reason in reasons) == pytest.approx(predicted.ratings[0])
