import numpy as np
import pytest

from app.algorithms.selection import NO_SCORE, best


@pytest.mark.parametrize("k", [1, 7, 40, 500])
def test_the_best_are_allowed_and_scored_and_ties_go_to_the_lower_number(k):
    random = np.random.default_rng(k)
    scores, allowed = random.choice([NO_SCORE, -1, 0, 2], 200).astype(np.float32), random.random(200) < 0.7
    expected = [
        item for item in np.argsort(-scores, kind="stable") if allowed[item] and scores[item] > NO_SCORE
    ]
    ranking = best(scores, allowed, k)
    assert ranking.items.tolist() == expected[:k]
    assert ranking.scores.tolist() == scores[expected[:k]].tolist()
