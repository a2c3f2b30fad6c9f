import json
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.manifold import LocallyLinearEmbedding

from app.algorithms.context import Context
from app.algorithms.data import ItemText
from app.algorithms.maps import MOST_ITEMS, MapMethod, item_map
from app.algorithms.table import algorithm_named, parse_params
from app.errors import InvalidInputError
from tests.algorithms.datasets import tastes

DATA = tastes()
METHODS = get_args(MapMethod)
VECTORS = (np.random.default_rng(0).normal(size=(80, 5)) * [5, 3, 1, 1, 1]).astype(np.float32)


def fitted(name, data=DATA):
    return algorithm_named(name).fit(data, parse_params(name, {}), Context())


def map_of(vectors, method):
    model = SimpleNamespace(item_vectors=lambda: vectors, abilities=frozenset())
    return item_map(model, DATA, np.arange(len(vectors) + 1, dtype=np.int32), method)


def test_pca_agrees_with_scikit_learn():
    found, reference = map_of(VECTORS, "pca"), PCA(2).fit(VECTORS)
    assert found.items.tolist() == list(range(80))
    assert np.abs(found.points) == pytest.approx(np.abs(reference.transform(VECTORS)), abs=1e-3)
    assert found.figures["explained_variance"] == pytest.approx(reference.explained_variance_ratio_, rel=1e-4)


def test_lle_agrees_with_scikit_learn():
    reference = LocallyLinearEmbedding(n_neighbors=12, eigen_solver="dense").fit(VECTORS.astype(float))
    assert np.abs(map_of(VECTORS, "lle").points) == pytest.approx(
        np.abs(reference.embedding_) * 80**0.5, abs=1e-3
    )


def test_mds_keeps_distances_better_than_pca_and_reports_its_stress():
    def stress(found):
        return np.linalg.norm(pdist(found.points) - pdist(VECTORS)) / np.linalg.norm(pdist(VECTORS))

    found = map_of(VECTORS, "mds")
    assert found.figures["stress"] == pytest.approx(stress(found))
    assert stress(found) < 0.9 * stress(map_of(VECTORS, "pca"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["content", "rules", "implicit_als"])
def test_items_of_one_taste_lie_together_the_same_way_each_time(name, method):
    model, items = fitted(name), np.flatnonzero(np.arange(60) % 4 < 3).astype(np.int32)
    points = item_map(model, DATA, items, method).points
    distances, alike = squareform(pdist(points)), items[:, None] % 4 == items % 4
    assert distances[alike].mean() < distances[~alike].mean() / 2
    assert (item_map(model, DATA, items, method).points == points).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 20])
def test_few_items_or_ones_with_nothing_to_tell_them_apart_give_a_valid_map(count, method):
    blank = replace(DATA, text=lambda _: ItemText())
    for data in (DATA, blank):
        found = item_map(fitted("content", data), data, np.arange(count, dtype=np.int32), method)
        assert found.points.shape == (count, 2)
        json.dumps([found.points.tolist(), found.figures], allow_nan=False)


def test_too_many_items_and_models_with_no_similarity_are_refused():
    with pytest.raises(InvalidInputError, match="at most 500"):
        item_map(fitted("content"), DATA, np.arange(MOST_ITEMS + 1, dtype=np.int32), "pca")
    with pytest.raises(InvalidInputError, match="implicit_als"):
        item_map(fitted("popular"), DATA, np.arange(5, dtype=np.int32), "pca")
