import numpy as np
import pytest

from app.algorithms.reasons import MOST_REASONS, Reason, condensed, item_reasons


@pytest.mark.parametrize("count", [0, 1, MOST_REASONS, MOST_REASONS + 1, 500])
def test_summing_the_smallest_early_changes_no_explanation(count):
    shares = np.random.default_rng(count).normal(size=count).astype(np.float32)
    others = [Reason("baseline", 3.0, label="mean"), Reason("baseline", 1e-6, label="bias")]
    every = [Reason("item", float(share), (item,)) for item, share in enumerate(shares)]
    early, late = condensed(others + item_reasons(np.arange(count), shares)), condensed(others + every)
    assert [reason._replace(share=0) for reason in early] == [reason._replace(share=0) for reason in late]
    assert [reason.share for reason in early] == pytest.approx([reason.share for reason in late], abs=1e-4)
    assert len(early) == min(count + 2, MOST_REASONS)
    assert sum(reason.stands_for for reason in early) == count + 2
