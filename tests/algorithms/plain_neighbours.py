"""The neighbour methods by their textbook formulas, on dense tables in which NaN is no rating."""

import numpy as np

from app.records import Kind
from tests.algorithms.datasets import dataset_of

# Jannach, Zanker, Felfernig and Friedrich, Recommender Systems: An Introduction. Alice is the first row.
TEXTBOOK = np.array(
    [[5, 3, 4, 4, np.nan], [3, 1, 2, 3, 3], [4, 3, 4, 3, 5], [3, 3, 1, 5, 4], [1, 5, 5, 2, 1]]
)

OPTIONS = [
    {"similarity": "pearson"},
    {"similarity": "pearson", "shrinkage": 7, "amplification": 2.5},
    {"similarity": "pearson", "variance_weighting": True},
    {"similarity": "cosine", "min_similarity": 0.3},
    {"similarity": "cosine", "variance_weighting": True},
    {"similarity": "jaccard"},
    {"similarity": "minkowski", "order": 1},
    {"similarity": "minkowski", "order": 2.5},
    {"similarity": "minkowski", "order": "infinity"},
]


def random_table(low, high, users=30, items=20, filled=0.6):
    random = np.random.default_rng(0)
    table = random.uniform(low, high, (users, items)).astype(np.float32).astype(float)
    return np.where(random.random(table.shape) < filled, table, np.nan)


def ratings_of(table):
    users, items = np.nonzero(~np.isnan(table))
    return dataset_of(users, items, ratings=table[users, items])


def events_of(table):
    """Views, carts and purchases in the table's filled places, and the table of their weights."""
    users, items = np.nonzero(~np.isnan(table))
    kinds = np.where(users % 2, Kind.PURCHASE, np.array([Kind.VIEW, Kind.CART, Kind.PURCHASE])[items % 3])
    data = dataset_of(users, items, kinds=kinds)
    return data, data.interactions.toarray().astype(float)


def cosine(a, b, weights=1):
    lengths = np.sqrt(np.sum(weights * a * a) * np.sum(weights * b * b))
    return np.sum(weights * a * b) / lengths if lengths > 1e-9 else 0


def table_of(compare, rows, options):
    """Each pair's shrunk similarity, or 0 where it does not count."""
    table = np.zeros((len(rows), len(rows)))
    for a, b in np.argwhere(~np.eye(len(rows), dtype=bool)):
        similarity, overlap = compare(rows[a], rows[b])
        table[a, b] = similarity * overlap / (overlap + options.get("shrinkage", 0)) if overlap else 0
    return np.where(table > options.get("min_similarity", 0), table, 0)


def rating_similarities(rows, options):
    name, order = options["similarity"], float(options.get("order", 2))
    weights = np.nanvar(rows, axis=0) if options.get("variance_weighting") else np.ones(rows.shape[1])

    def compare(a, b):
        both = ~np.isnan(a + b)
        either, w, a, b = ~(np.isnan(a) & np.isnan(b)), weights[both], a[both], b[both]
        if name == "jaccard" or not both.any():
            return both.sum() / either.sum(), both.sum()
        if name == "minkowski":
            return 1 / (1 + np.linalg.norm(a - b, order)), both.sum()
        if name == "pearson":
            a, b = a - np.average(a, weights=w), b - np.average(b, weights=w)
        return cosine(a, b, w), both.sum()

    return table_of(compare, rows - np.nanmean(rows, axis=0) if name == "adjusted_cosine" else rows, options)


def interest_similarities(weights, options):
    name, order, rows = options["similarity"], float(options.get("order", 2)), np.sqrt(weights)
    if options.get("variance_weighting"):
        counts = np.count_nonzero(rows, axis=0)
        rows = rows * np.sqrt(counts**-0.6 * counts.sum() / (counts**0.4).sum())

    def compare(a, b):
        overlap = a @ b
        if name == "jaccard":
            return overlap / (a @ a + b @ b - overlap), overlap
        if name == "minkowski":
            return 1 / (1 + np.sum((a - b) ** 2) ** (1 / order)), overlap
        if name == "pearson":
            return np.corrcoef(a, b)[0, 1], overlap
        centre = rows.mean(axis=0) if name == "adjusted_cosine" else 0
        return cosine(a - centre, b - centre), overlap

    return table_of(compare, rows, options)


def prediction(rows, similarities, row, column, options):
    """The rating in a row and column from the nearest other rows that have the column."""
    usable = np.where(np.isnan(rows[:, column]), 0, similarities[row])
    nearest = np.argsort(-usable, kind="stable")[: min(options["k"], np.count_nonzero(usable))]
    if not len(nearest):
        return np.nan
    weights = None if options["combine"] == "mean" else usable[nearest] ** options.get("amplification", 1)
    means = np.nanmean(rows, axis=1) * (options["combine"] == "adjusted")
    return means[row] + np.average(rows[nearest, column] - means[nearest], weights=weights)


def expected_ratings(table):
    """The overall mean plus both biases, each a mean with ten zeros added, after three alternating passes."""
    known, mean, users = ~np.isnan(table), np.nanmean(table), 0
    for _ in range(3):
        items = np.nansum(table - mean - users, axis=0) / (known.sum(axis=0) + 10)
        users = (np.nansum(table - mean - items, axis=1) / (known.sum(axis=1) + 10))[:, None]
    return mean + items + users


def baseline_prediction(rows, expected, similarities, row, column, k):
    usable = np.where(np.isnan(rows[:, column]), 0, similarities[row])
    nearest = np.argsort(-usable, kind="stable")[: min(k, np.count_nonzero(usable))]
    deviations = (rows - expected)[nearest, column]
    return expected[row, column] + usable[nearest] @ deviations / (usable[nearest].sum() + 0.2)


def spread(ranking, count):
    """A ranking's scores by number, with 0 for the absent."""
    scores = np.zeros(count)
    scores[ranking.items] = ranking.scores
    return scores
