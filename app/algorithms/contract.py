"""The one contract of all algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.algorithms.context import Context
from app.algorithms.data import Dataset, ItemText
from app.algorithms.feedback import Actions, Feedback
from app.algorithms.kernel import Floats, Ints, Longs, Mask
from app.algorithms.reasons import Explainer
from app.algorithms.selection import NO_SCORE, Ranking, best, empty_ranking

Ability = Literal["recommend", "predict", "similar_items", "similar_users", "bought_together", "map"]


class Params(BaseModel):
    """Every field has a default, finite bounds and a description: the API and the console show them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Query(NamedTuple):
    # Oldest first. It may be empty, and may name items that are newer than the model.
    history: Actions
    # The request's time, which can lie years after the data's own clock.
    now: int
    # Whether bought items may be listed again. `allowed` has applied that already; this names the question.
    repeats: bool = False
    # How many actions at the end of the history are the request's own items: a cart or a visit.
    focus: int = 0
    # The customer's number in the live data, or -1.
    user: int = -1


class Live(Protocol):
    """A read-only view of current data: the serving state, or a `Dataset` during validation."""

    @property
    def item_count(self) -> int: ...

    @property
    def feedback(self) -> Feedback: ...

    @property
    def text(self) -> Callable[[int], ItemText]: ...

    @property
    def text_revision(self) -> int:
        """Grows whenever an item's text is set or changed."""

    def texts_changed_since(self, revision: int) -> Ints: ...

    def histories(self, users: Ints) -> Actions:
        """These customers' actions, one customer after another."""

    def activity(self, users: Ints) -> Longs:
        """About how many actions each customer has. It is quick, and may miss the latest."""

    def audience(self, items: Ints) -> Actions:
        """What customers (not guests) did with these items, in no stated order. Returns are not netted."""


@dataclass(eq=False, kw_only=True)
class Model(ABC):
    """A fitted model: a dataclass whose `init` fields are all that is stored (see `packing`).

    It is shared by threads, and never changes after the fit except to cache what it derives.
    """

    name: ClassVar[str]
    params_type: ClassVar[type[Params]]
    abilities: ClassVar[frozenset[Ability]] = frozenset({"recommend"})

    # What the fit chose and measured, as JSON for the job's result.
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, params: Any, context: Context) -> Self:
        """Gives a valid model for any data, even none; the same data and params give the same model."""

    @abstractmethod
    def scores(self, query: Query, live: Live) -> Floats:
        """One score per item from 0 up, NO_SCORE where there is no evidence. May end before the newest."""

    @abstractmethod
    def explainer(self, query: Query, live: Live) -> Explainer:
        """What produced each item's score, from one look at the customer."""

    def top(self, query: Query, live: Live, allowed: Mask, k: int) -> Ranking:
        """The best k of the allowed items, or fewer if the model has no evidence for more."""
        return best(self.scores(query, live), allowed, k)

    def score(self, query: Query, live: Live, items: Ints) -> Floats:
        scores = self.scores(query, live)
        return np.append(scores, NO_SCORE)[np.minimum(items, len(scores))]

    def predict(self, query: Query, live: Live, items: Ints) -> Floats:
        """Unclipped ratings, NaN where the model cannot tell."""
        return np.full(len(items), np.nan, np.float32)

    def predict_many(self, queries: Sequence[Query], live: Live, items: Sequence[Ints]) -> list[Floats]:
        """`predict` for several customers, whom a method may answer from one reading of the data."""
        return [self.predict(query, live, wanted) for query, wanted in zip(queries, items, strict=True)]

    def rating_explainer(self, query: Query, live: Live) -> Explainer:
        """The same for what `predict` gives."""
        return self.explainer(query, live)

    def similar(self, item: int, live: Live, allowed: Mask, k: int) -> Ranking:
        """The allowed items most like this one, which `allowed` leaves out."""
        return empty_ranking()

    def item_vectors(self) -> Floats | None:
        """items × dimensions, where the method has such a space."""
        return None

    def effort(self, query: Query, live: Live) -> float:
        """Roughly the microseconds that `top` takes. Work past a millisecond leaves the event loop."""
        return float("inf")
