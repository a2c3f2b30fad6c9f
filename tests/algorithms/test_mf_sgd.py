import numpy as np
import pytest

from app.algorithms import mf_sgd
from app.algorithms.context import Context, ThreadMap
from app.algorithms.mf_sgd import DescentTrainer, MfSgd, MfSgdParams
from app.algorithms.rating_table import RatingTable
from app.errors import TrainingError
from tests.algorithms.ratings import fit, from_table, planted

DATA = from_table(planted(users=41, items=23)[1])


@pytest.fixture
def four_groups(monkeypatch):
    monkeypatch.setattr(mf_sgd, "MORE_GROUPS_FROM", (1, 2))


def test_a_pass_is_the_textbook_update_rule():
    params = MfSgdParams(factors=3, learning_rate=0.05, regularization=0.1)
    trainer = DescentTrainer(RatingTable(DATA), params, 0, Context())
    users, items = (vectors.astype(float) for vectors in trainer.vectors())
    errors = []
    for user, item, value in trainer.blocks[0].tolist():
        p, q = users[user].copy(), items[item].copy()
        errors.append(value - p[-1] - q[-1] - p[:-1] @ q[:-1])
        users[user] += 0.05 * (errors[-1] * np.append(q[:-1], 1) - 0.1 * p)
        items[item] += 0.05 * (errors[-1] * np.append(p[:-1], 1) - 0.1 * q)
    assert trainer.step() == pytest.approx(np.mean(np.square(errors)), rel=1e-4)
    assert np.vstack(trainer.vectors()) == pytest.approx(np.vstack((users, items)), abs=1e-4)


@pytest.mark.usefixtures("four_groups")
def test_the_blocks_hold_every_rating_once():
    table = RatingTable(DATA)
    blocks = DescentTrainer(table, MfSgdParams(factors=3), 0, Context()).blocks
    rebuilt = np.zeros(table.by_user.shape, np.float32)
    for block, cells in enumerate(blocks):
        np.add.at(rebuilt, (cells["user"] * 4 + block // 4, cells["item"] * 4 + block % 4), cells["value"])
    assert len(blocks) == 16
    assert np.array_equal(rebuilt, table.by_user.toarray())


@pytest.mark.usefixtures("four_groups")
def test_the_number_of_cores_does_not_change_the_model():
    one, three = (MfSgd.fit(DATA, MfSgdParams(factors=3), Context(map=ThreadMap(width))) for width in (1, 3))
    assert np.array_equal(one.vectors, three.vectors)


@pytest.mark.parametrize("iterations", [1, 20])
def test_divergence_fails_with_its_cause(iterations):
    with pytest.raises(TrainingError, match=r"diverged in iteration 1.*Lower learning_rate"):
        fit("mf_sgd", DATA, learning_rate=5, iterations=iterations)
