import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.algorithms.ratings import fit, from_table, planted, stranger

PLAIN = {"center": False, "shrinkage": 0}
REFERENCES = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "cosine": "cosine",
    "pearson": "correlation",
}


@pytest.mark.parametrize("distance", REFERENCES)
def test_a_customer_gets_the_averages_of_the_nearest_camp(distance):
    camps = [[5, 5, 1, 4], [5, 4, 1, 5], [4, 5, 2, np.nan], [1, 2, 5, 1], [2, 1, 4, 2], [1, 1, 5, 3]]
    data, last = from_table(camps), np.array([3], np.int32)
    model = fit("clusters", data, clusters=2, distance=distance, **PLAIN)
    assert model.report["sizes"] == [3, 3]
    assert model.predict(stranger([0, 2], [5, 2]), data, last) == pytest.approx([4.5])
    assert model.predict(stranger([0, 2], [1, 4]), data, last) == pytest.approx([2])


@pytest.mark.parametrize("distance", REFERENCES)
def test_distances_agree_with_scipy(distance):
    data = from_table(planted()[1])
    model = fit("clusters", data, clusters=5, distance=distance, **PLAIN)
    items, ratings = [2, 3, 5, 7, 11], np.array([5, 1, 4, 4, 2])
    centroids = model.centroids[items].T * model.rated.spread
    distances = cdist([ratings - model.rated.mean], centroids, REFERENCES[distance])[0]
    distances /= {"euclidean": 5**0.5, "manhattan": 5}.get(distance, 1)
    (reason,) = model.explainer(stranger(items, ratings), data)(0)
    assert reason.figures["cluster"] == distances.argmin()
    assert reason.figures["distance"] == pytest.approx(distances.min(), abs=1e-5)


def test_centring_lets_a_harsh_rater_get_lower_ratings():
    data, items = from_table(planted()[1]), np.arange(30, 40, dtype=np.int32)
    model = fit("clusters", data, clusters=1)
    harsh, kind = (model.predict(stranger(range(27), [rating] * 27), data, items) for rating in (2, 4))
    assert kind - harsh == pytest.approx([2 * 27 / 30] * 10, abs=1e-4)


def test_more_clusters_than_users_leaves_none_empty():
    sizes = fit("clusters", from_table([[5, 1], [5, 1], [1, 5]]), clusters=10, **PLAIN).report["sizes"]
    assert sorted(sizes) == [1, 2]
