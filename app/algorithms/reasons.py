"""The parts that a score or a rating is explained by."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from app.algorithms.kernel import Doubles, Floats, Ints

MOST_REASONS = 20


class Reason(NamedTuple):
    """One part of a score. Where a method is additive, the shares add up to the score."""

    kind: Literal["item", "user", "rule", "term", "signal", "level", "baseline"]
    share: float
    items: tuple[int, ...] = ()
    user: int | None = None
    label: str | None = None
    figures: Mapping[str, float] = {}
    stands_for: int = 1


# An item's reasons, or none if the model has no evidence for it.
Explainer = Callable[[int], list[Reason]]


def no_reasons(_item: int) -> list[Reason]:
    return []


def largest(shares: Floats | Doubles, reason_at: Callable[[int], Reason]) -> list[Reason]:
    """The reasons for the largest shares. The rest are summed unmade, as a long history has thousands."""
    named, rest = np.flatnonzero(shares), []
    if len(named) > MOST_REASONS:
        named, smaller = np.split(
            named[np.argpartition(-np.abs(shares[named]), MOST_REASONS - 1)], [MOST_REASONS - 1]
        )
        rest = [_remainder(float(shares[smaller].sum()), len(smaller))]
    return [*map(reason_at, named[np.lexsort((named, -np.abs(shares[named])))].tolist()), *rest]


def item_reasons(items: Ints, shares: Floats) -> list[Reason]:
    return largest(shares, lambda place: Reason("item", float(shares[place]), (int(items[place]),)))


def condensed(reasons: list[Reason]) -> list[Reason]:
    """The largest shares first, and the smallest summed, so that the total stays the same."""
    reasons = sorted(reasons, key=lambda reason: (reason.stands_for > 1, -abs(reason.share)))
    if len(reasons) <= MOST_REASONS or reasons[0].kind == "level":
        return reasons
    rest = reasons[MOST_REASONS - 1 :]
    summed = _remainder(sum(reason.share for reason in rest), sum(reason.stands_for for reason in rest))
    return [*reasons[: MOST_REASONS - 1], summed]


def _remainder(share: float, count: int) -> Reason:
    return Reason("baseline", share, label=f"{count} smaller reasons", stands_for=count)
