"""A score as shares that add up to it: by history item where links produced it, and otherwise by signal."""

from collections import defaultdict

import numpy as np

from app.algorithms.auto.candidates import LINK_SIGNALS, PLAN, POWERS, WAYS
from app.algorithms.auto.history import WHOLE
from app.algorithms.auto.ranker import Ranker
from app.algorithms.auto.signals import FIRST_CUSTOMER, SIGNALS
from app.algorithms.auto.sources import Sources
from app.algorithms.auto.traits import POPULARITY_SIGNALS
from app.algorithms.contract import Query
from app.algorithms.reasons import Reason

# Families of signals that are told as one.
LABELS = {"text": "text", "factors": "factors", "spectrum": "factors", "exposure": "exposure"}


def reasons_for(sources: Sources, ranker: Ranker, query: Query, item: int) -> list[Reason]:
    """The ranker is linear around any one candidate, so a signal's share is its value times its slope."""
    signals = sources.signals(query, np.array([item], np.int32))
    shares = (signals[0] * ranker.slopes(signals[0])).tolist()
    _, items, own, _ = sources.read(query)
    by_item: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    by_signal: dict[str, float] = defaultdict(float)
    for at, name in enumerate(SIGNALS[:FIRST_CUSTOMER]):
        source = name.split("_")[0]
        if not shares[at]:
            continue
        if name in LINK_SIGNALS:
            depth, budget = PLAN[at // WAYS]
            followed = items[:depth]
            links = sources.links[at // WAYS].toward(followed, item, budget // len(followed))
            parts = own[:depth, at % WAYS] * links
            if at in POWERS:
                parts = own[:depth, WHOLE] * (links > 0) * links ** POWERS[at]
            # Links that pull the other way have only lessened the share.
            parts = np.maximum(parts * np.sign(signals[0, at]), 0)
            for place in np.flatnonzero(parts).tolist():
                by_item[int(items[place])][source] += shares[at] * float(parts[place] / parts.sum())
        elif source == "own":
            by_item[item]["repeat"] += shares[at]
        else:
            by_signal["popular" if name in POPULARITY_SIGNALS else LABELS.get(source, name)] += shares[at]
    reasons = [
        Reason("item", sum(parts.values()), (key,), figures=dict(parts)) for key, parts in by_item.items()
    ]
    reasons += [Reason("signal", share, label=name) for name, share in by_signal.items()]
    rest = float(ranker.scores(signals)[0]) - sum(reason.share for reason in reasons)
    return [*sorted(reasons, key=lambda reason: -reason.share), Reason("baseline", rest)]
