import pytest

from app.errors import TrainingError
from tests.algorithms.datasets import tastes
from tests.algorithms.ratings import fit


@pytest.mark.parametrize(
    ("name", "limit", "cure"),
    [
        ("item_knn", "nearest_items.MOST_WORK", "implicit_als"),
        ("naive_bayes", "naive_bayes.MOST_WORK", "mf_als"),
        ("clusters", "clusters.MOST_WORK", "Lower clusters"),
        ("svd", "factor_training.MOST_WORK", "Lower factors"),
        ("rules", "rule_mining.MOST_STEPS", "Raise min_support"),
        ("rules", "rule_mining.MOST_RULES", "Raise min_support"),
    ],
)
def test_training_past_a_limit_of_work_is_refused_with_its_cure(name, limit, cure, monkeypatch):
    monkeypatch.setattr(f"app.algorithms.{limit}", 10)
    with pytest.raises(TrainingError, match=cure):
        fit(name, tastes())
