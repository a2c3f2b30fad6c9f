import numpy as np
import pytest

from tests.algorithms.ratings import fit, from_table, planted, predicted_table

TABLE = planted(users=60, items=30, density=0.7)[1]
DATA = from_table(TABLE)


@pytest.mark.parametrize("penalty", [0, 3])
def test_predictions_are_the_users_mean_plus_numpys_truncated_svd(penalty):
    means = np.nanmean(TABLE, axis=1, keepdims=True)
    centred = np.nan_to_num(TABLE - means)
    left, strengths, right = np.linalg.svd(centred, full_matrices=False)
    low_rank = left[:, :3] * (strengths[:3] - penalty * np.nanstd(TABLE)) @ right[:3]
    model = fit("svd", DATA, factors=3, regularization=penalty)
    assert predicted_table(model, DATA) == pytest.approx(means + low_rank, abs=1e-3)
    assert model.report["loss"][-1] == pytest.approx(
        ((centred - low_rank) ** 2).sum() / DATA.ratings.nnz, rel=1e-3
    )


def test_the_compression_ratio_is_reported():
    assert fit("svd", DATA, factors=3).report["compression_ratio"] == pytest.approx(3 * 91 / 1800)


def test_full_rank_gives_the_table_back():
    data = from_table(table := [[5, 3, 4], [3, 1, 2], [1, 5, 5], [4, 4, 4]])
    model = fit("svd", data, factors=50)
    assert predicted_table(model, data) == pytest.approx(np.array(table), abs=1e-4)
    assert model.report["rank"] == 3


def test_the_default_rank_is_the_best_on_held_out_ratings():
    report = fit("svd", DATA).report
    assert report["rank"] == min(report["compared"], key=lambda trial: trial["rmse"])["factors"] <= 3
