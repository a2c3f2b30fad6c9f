"""Items as points in a plane, so that similar ones lie close together.

Every method starts from the items' dot products, so the cost does not depend on the model's dimensions.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from app.algorithms.content import Content
from app.algorithms.contract import Live, Model
from app.algorithms.kernel import Doubles, Ints
from app.errors import InvalidInputError

MapMethod = Literal["pca", "mds", "similarity_mds", "lle"]

MOST_ITEMS = 500
MDS_STEPS, MDS_TOLERANCE = 200, 1e-5
LLE_NEIGHBOURS, LLE_REGULARIZATION = 12, 1e-3


class ItemMap(NamedTuple):
    """The items that the model could place, in the order given, and items × 2 coordinates."""

    items: Ints
    points: Doubles
    # As JSON: the `basis`, and `explained_variance`, `stress` or `reconstruction_error`.
    figures: dict[str, Any]


def item_map(
    model: Model, live: Live, items: Ints, method: MapMethod, neighbours: int = LLE_NEIGHBOURS
) -> ItemMap:
    """Maps distinct items. `neighbours` is how many others describe each item in LLE."""
    if len(items) > MOST_ITEMS:
        raise InvalidInputError(f"A map holds at most {MOST_ITEMS} items. Ask for fewer.")
    vectors, has_similar = model.item_vectors(), "similar_items" in model.abilities
    basis = "vectors"
    if isinstance(model, Content) and method != "similarity_mds":
        products = model.profiles.products(items, model.profiles.edits(live))
    elif vectors is not None and not (method == "similarity_mds" and has_similar):
        items = items[items < len(vectors)]
        rows = vectors[items].astype(np.float64)
        rows = _unit(rows) if method == "similarity_mds" else rows
        products = rows @ rows.T
    elif has_similar:
        basis, products = "similarities", _similarities(model, live, items)
        if method != "similarity_mds":
            # An item's vector is its similarity to each of the others.
            rows = _unit(products)
            products = rows @ rows.T
    else:
        raise InvalidInputError(
            f"{model.name} knows nothing of how items resemble each other, so it has no map. "
            "Ask for the map of auto, or train a model with implicit_als, item_knn or content."
        )
    points, figures = _place(products, method, neighbours)
    # An axis could point either way: its farthest item goes on the positive side.
    points *= np.where(points.max(axis=0, initial=0) >= -points.min(axis=0, initial=0), 1, -1)
    return ItemMap(items, points, {"basis": basis, **figures})


def _place(products: Doubles, method: MapMethod, neighbours: int) -> tuple[Doubles, dict[str, Any]]:
    lengths = products.diagonal()
    squares = (lengths[:, None] + lengths - 2 * products).clip(0)
    points, explained = _principal_components(squares)
    if method == "pca":
        return points, {"explained_variance": explained.tolist()}
    if method != "lle":
        points, stress = _scaled(np.sqrt(squares), points)
        return points, {"stress": stress}
    # Three points lie in a plane as they are.
    points, error = _locally_linear(squares, neighbours) if len(squares) > 3 else (points, 0.0)
    return points, {"reconstruction_error": error}


def _unit(rows: Doubles) -> Doubles:
    unit: Doubles = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)
    return unit


def _similarities(model: Model, live: Live, items: Ints) -> Doubles:
    """Symmetric, with 1 for an item itself and just under that for its best neighbour, whatever the scale."""
    place = np.full(max(live.item_count, int(items.max(initial=-1)) + 1), -1, np.int32)
    place[items] = np.arange(len(items))
    allowed = place >= 0
    similarities = np.zeros((len(items), len(items)))
    for row, item in enumerate(items.tolist()):
        allowed[item] = False
        ranking = model.similar(item, live, allowed, len(items))
        allowed[item] = True
        similarities[row, place[ranking.items]] = ranking.scores
    similarities = (similarities + similarities.T).clip(0)
    reach = np.sqrt(similarities.max(axis=1, initial=1e-30))
    scaled: Doubles = 0.95 * similarities / np.outer(reach, reach) + np.eye(len(items))
    return scaled


def _principal_components(squares: Doubles) -> tuple[Doubles, Doubles]:
    """The two leading components, found from squared distances, and their shares of the variance."""
    centring = np.eye(len(squares)) - 1 / max(len(squares), 1)
    variances, axes = np.linalg.eigh(centring @ squares @ centring / -2)
    variances = variances.clip(0)
    missing = max(2 - len(squares), 0)
    leading, axes = (
        np.pad(variances[::-1][:2], (0, missing)),
        np.pad(axes[:, ::-1][:, :2], ((0, 0), (0, missing))),
    )
    return axes * np.sqrt(leading), leading / (variances.sum() or 1)


def _scaled(wanted: Doubles, points: Doubles) -> tuple[Doubles, float]:
    """SMACOF, which lowers stress = √(Σ (distance − wanted)² / Σ wanted²) at every step."""
    total, stress = float(np.square(wanted).sum()) or 1.0, np.inf
    for step in range(MDS_STEPS + 1):
        x, y = points.T
        distances = np.sqrt(np.square(x[:, None] - x) + np.square(y[:, None] - y))
        before, stress = stress, float(np.sqrt(np.square(distances - wanted).sum() / total))
        if before - stress < MDS_TOLERANCE or step == MDS_STEPS or not len(points):
            break
        pulls = np.divide(wanted, distances, out=np.zeros_like(wanted), where=distances > 1e-12)
        points = (pulls.sum(axis=1, keepdims=True) * points - pulls @ points) / len(points)
    return points, stress


def _locally_linear(squares: Doubles, neighbours: int) -> tuple[Doubles, float]:
    """Writes each item as a mix of its neighbours, then finds the points that the same mixes fit best."""
    count = len(squares)
    neighbours = min(max(neighbours, 1), count - 1, 100)
    nearest = np.argsort(squares + np.diag(np.full(count, np.inf)), kind="stable")[:, :neighbours]
    to_nearest = np.take_along_axis(squares, nearest, axis=1)
    between = squares[nearest[:, :, None], nearest[:, None, :]]
    local = (to_nearest[:, :, None] + to_nearest[:, None, :] - between) / 2
    ridge = LLE_REGULARIZATION * to_nearest.sum(axis=1).clip(1e-9 * (squares.max() or 1))
    weights = np.linalg.solve(local + ridge[:, None, None] * np.eye(neighbours), np.ones(neighbours))
    residual = np.eye(count)
    np.put_along_axis(residual, nearest, -weights / weights.sum(axis=1, keepdims=True), axis=1)
    # Putting every item at one point fits perfectly; adding 1 everywhere makes that the worst answer.
    errors, axes = np.linalg.eigh(residual.T @ residual + 1)
    return axes[:, :2] * np.sqrt(count), float(errors[:2].clip(0).sum())
