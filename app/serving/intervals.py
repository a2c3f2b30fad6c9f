"""Confidence intervals for A/B tests. Customers are what is randomised, so they are the sample, not lists."""

from math import exp, log, sqrt
from statistics import NormalDist
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from app.algorithms.kernel import Doubles

# With fewer in a variant, no normal approximation deserves trust.
FEWEST_CUSTOMERS = 30
# A sequential interval is near its tightest from about ten times this many customers on.
SEQUENTIAL_SCALE = 200


class Estimate(TypedDict):
    value: float | None
    low: float | None
    high: float | None


class Lift(Estimate):
    verdict: Literal["better", "worse", "unclear"]


class Sample(NamedTuple):
    """One entry a customer. The measure is Σ outcomes / Σ trials, such as clicks per list."""

    outcomes: Doubles
    trials: Doubles

    @property
    def total(self) -> float:
        return float(self.outcomes.sum())

    @property
    def mean(self) -> float:
        return self.total / float(self.trials.sum())

    @property
    def scatter(self) -> float:
        """Σ (outcome − mean · trials)², which is (Σ trials)² times the mean's variance by the delta method."""
        count = len(self.outcomes)
        return float(np.square(self.outcomes - self.mean * self.trials).sum()) * count / max(count - 1, 1)

    @property
    def typical(self) -> float:
        """The size of outcome that the total is made of."""
        return float(np.square(self.outcomes).sum()) / self.total


def deviations(risk: float, customers: int, *, sequential: bool) -> float:
    """An interval's half-width in standard errors. A sequential one is Robbins's normal mixture boundary."""
    if not sequential:
        return NormalDist().inv_cdf(1 - risk / 2)
    progress = max(customers, 1) / SEQUENTIAL_SCALE
    return sqrt((1 + 1 / progress) * log((1 + progress) / risk**2))


def rate(sample: Sample, z: float) -> Estimate:
    """Wilson's interval, for as many independent trials as the customers' clustered ones are worth."""
    if not len(sample.trials):
        return {"value": None, "low": None, "high": None}
    share, trials = sample.mean, float(sample.trials.sum())
    if sample.scatter > 0:
        worth = min(share * (1 - share) * trials**2 / sample.scatter, trials)
    else:
        worth = trials**2 / float(np.square(sample.trials).sum())
    centre = share + z**2 / (2 * worth)
    reach = z * sqrt(share * (1 - share) / worth + z**2 / (4 * worth**2))
    low, high = ((centre + side * reach) / (1 + z**2 / worth) for side in (-1, 1))
    return {"value": share, "low": min(max(low, 0), share), "high": max(min(high, 1), share)}


def amount(sample: Sample, z: float) -> Estimate:
    """On the log scale, since a few large orders make up much of any revenue."""
    if len(sample.trials) < FEWEST_CUSTOMERS or not sample.total:
        return {"value": sample.mean if len(sample.trials) else None, "low": None, "high": None}
    low, high = _ends(*_log_mean(sample, sample.typical), z)
    return {"value": sample.mean, "low": min(low, sample.mean), "high": high}


def lift(control: Sample, challenger: Sample, z: float) -> Lift:
    """challenger / control − 1"""
    sizes = len(control.trials), len(challenger.trials)
    value = challenger.mean / control.mean - 1 if all(sizes) and control.total else None
    pooled = Sample(*map(np.concatenate, zip(control, challenger, strict=True)))
    if min(sizes) < FEWEST_CUSTOMERS or not pooled.total:
        return {"value": value, "low": None, "high": None, "verdict": "unclear"}
    (base, base_variance), (own, own_variance) = (_log_mean(s, pooled.typical) for s in (control, challenger))
    # A small variant that happened to miss the large orders would understate its own variance.
    if_equal = pooled.scatter / pooled.total**2 * sum(sizes) ** 2 / (sizes[0] * sizes[1])
    low, high = _ends(own - base, max(base_variance + own_variance, if_equal), z)
    low, high = (low - 1, high - 1) if value is None else (min(low - 1, value), max(high - 1, value))
    verdict: Literal["better", "worse", "unclear"] = (
        "better" if low > 0 else "worse" if high < 0 else "unclear"
    )
    return {"value": value, "low": low, "high": high, "verdict": verdict}


def _log_mean(sample: Sample, typical: float) -> tuple[float, float]:
    """With its variance. Half a typical outcome is added, so that a total of nothing has both."""
    total = sample.total + typical / 2
    return log(total / float(sample.trials.sum())), (sample.scatter + typical**2 / 2) / total**2


def _ends(centre: float, variance: float, z: float) -> tuple[float, float]:
    return exp(centre - z * sqrt(variance)), exp(centre + z * sqrt(variance))
