"""What the two neighbour methods share: their options, and how neighbours' ratings become a prediction."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from app.algorithms.contract import Params
from app.algorithms.feedback import RATING, Actions
from app.algorithms.kernel import Doubles, Floats, Ints
from app.algorithms.reasons import Reason
from app.algorithms.similarity import KINDS, NEGLIGIBLE, Measure

Combination = Literal["mean", "weighted", "adjusted", "baseline"]

MOST_NEIGHBOURS = 10_000
# The defaults of `k` and `shrinkage`.
K_FOR_RATINGS = 40
SHRINKAGE_FOR_INTEREST, SHRINKAGE_FOR_RATINGS = 10.0, 100.0
# With `baseline`, neighbours whose similarities add up to this move a prediction half of the way.
DOUBT = 0.2


class NeighbourParams(Params):
    k_for_interest: ClassVar[int]

    k: int | None = Field(
        None,
        ge=1,
        le=MOST_NEIGHBOURS,
        description="How many neighbours count. By default 40 for a rating and 200 items or 100 customers "
        "for interest, or all that reach min_similarity if that is set.",
    )
    min_similarity: float = Field(
        0, ge=0, le=1, description="Neighbours that are less similar, after shrinkage, do not count."
    )
    order: Annotated[float, Field(ge=1, le=1e6)] | Literal["infinity"] = Field(
        2, description='The order of the Minkowski distance, from 1 up, or "infinity".'
    )
    shrinkage: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="A similarity is multiplied by overlap / (overlap + shrinkage). By default 10 for "
        "interest and 100 for ratings.",
    )
    variance_weighting: bool = Field(
        False,
        description="Gives more weight to agreeing where ratings vary most, or on what few have chosen.",
    )
    amplification: float | None = Field(
        None,
        ge=0.1,
        le=8,
        description="Neighbours are weighted by their similarity to this power. By default 1, or 2 for "
        "interest in items with the similarity `auto`.",
    )
    rank_by: Literal["auto", "interest", "rating"] = Field(
        "auto",
        description="Whether lists go by shared interest (events and likes) or by predicted rating. `auto` "
        "takes the rating if a similarity is named and the data is mostly ratings.",
    )
    min_support: int | None = Field(
        None,
        ge=0,
        le=1_000_000,
        description="How many ratings an item needs to be listed by its predicted rating. By default half "
        "the square root of the number of raters, and at least 3.",
    )

    @field_validator("order", mode="wrap")
    @classmethod
    def _reads_infinity(cls, given: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate("infinity" if str(given).lower() in {"inf", "infinity"} else given)
        except ValidationError:
            raise ValueError('give a number from 1 to 1,000,000, or "infinity"') from None

    def measure(self, similarity: str, *, ratings: bool) -> Measure:
        usual = SHRINKAGE_FOR_RATINGS if ratings else SHRINKAGE_FOR_INTEREST
        shrinkage = usual if self.shrinkage is None else self.shrinkage
        floor = max(self.min_similarity * (1 - NEGLIGIBLE), NEGLIGIBLE)
        return Measure(KINDS[similarity], float(self.order), float(shrinkage), floor)

    def neighbour_count(self, *, ratings: bool, most: int) -> int:
        return self.k or (most if self.min_similarity else K_FOR_RATINGS if ratings else self.k_for_interest)

    def ranks_by_rating(self, similarity: str, actions: Actions) -> bool:
        if self.rank_by != "auto":
            return self.rank_by == "rating"
        return similarity != "auto" and 2 * int(np.count_nonzero(actions["kind"] == RATING)) > len(actions)

    def needed_support(self, raters: int) -> int:
        return max(3, round(math.sqrt(raters) / 2)) if self.min_support is None else max(self.min_support, 1)

    def doubt(self, combine: str) -> float:
        return float(DOUBT ** (self.amplification or 1)) if combine == "baseline" else 0

    def influence(self, similarities: Floats, combine: str, usual_power: float = 1) -> Floats:
        if combine == "mean":
            return np.ones_like(similarities)
        power = self.amplification or usual_power
        return similarities if power == 1 else similarities**power


class Ballot(NamedTuple):
    """Neighbours' votes on some items: prediction = base + Σ weight · vote / (Σ weight + doubt)."""

    # One for each item.
    bases: Floats
    # One for each vote: its item's place, who or what gave it, and the rating less what was expected.
    places: Ints
    neighbours: Ints
    similarities: Floats
    weights: Floats
    votes: Floats
    doubt: float

    def shares(self) -> Doubles:
        totals = np.bincount(self.places, self.weights, len(self.bases)) + self.doubt
        shares: Doubles = self.votes * (self.weights / np.maximum(totals, 1e-300)[self.places])
        return shares

    def predictions(self, support: int = 1) -> Floats:
        """NaN for an item with fewer votes than `support`."""
        predictions = self.bases + np.bincount(self.places, self.shares(), len(self.bases))
        predictions[np.bincount(self.places, minlength=len(self.bases)) < support] = np.nan
        return predictions.astype(np.float32)

    def reasons(self, voter: Literal["item", "user"], place: int = 0) -> list[Reason]:
        """The terms of the prediction for the item in this place."""
        votes, base = self.places == place, float(self.bases[place])
        columns = (column[votes].tolist() for column in (self.shares(), self.neighbours, self.similarities))
        reasons = [neighbour_reason(voter, *term) for term in zip(*columns, strict=True)]
        return [Reason("baseline", base, label="expected rating"), *reasons] if reasons and base else reasons


def neighbour_reason(
    voter: Literal["item", "user"], share: float, neighbour: int, similarity: float
) -> Reason:
    reason = Reason(voter, float(share), figures={"similarity": float(similarity)})
    return (
        reason._replace(items=(int(neighbour),)) if voter == "item" else reason._replace(user=int(neighbour))
    )
