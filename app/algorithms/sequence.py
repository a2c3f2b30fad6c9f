"""What customers go on to after an item."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.context import Context
from app.algorithms.contract import Query
from app.algorithms.data import Dataset
from app.algorithms.kernel import Floats, Ints
from app.algorithms.links import LinkModel, LinkParams, Steps, lessons, two_step_links
from app.algorithms.splits import places_among


class SequenceParams(LinkParams):
    window: int = Field(10, ge=1, le=100, description="How many steps apart two items may be.")
    decay: float = Field(0.7, ge=0.05, le=1, description="What each further step multiplies a weight by.")
    backward: float = Field(0.3, ge=0, le=1, description="The weight of what came before an item.")
    beta: float = Field(0.1, ge=0, le=2, description="How strongly popular items are held back.")


@dataclass(eq=False, kw_only=True)
class Sequence(LinkModel):
    """What comes next after the last few items.

    link(i, j) = Σ decay^(steps from i to j − 1) / √popularity(i) / popularity(j)^beta, and the n-th latest
    item of a history weighs decay^(n − 1).
    """

    name = "sequence"
    params_type = SequenceParams

    params: SequenceParams

    @classmethod
    def fit(cls, data: Dataset, params: SequenceParams, context: Context) -> Self:
        weights = lessons(data, params, context)
        taught = weights > 0
        items, weights, count = data.actions["item"][taught], np.sqrt(weights[taught]), int(taught.sum())
        popularity = np.maximum(np.bincount(items, weights**2, data.item_count), 1, dtype=np.float32)
        # The actions are laid out forwards and then backwards, so that both directions read onwards.
        before, after = places_among(data.actions["user"][taught])
        rows = np.arange(2 * count + 1, dtype=np.int32)
        ends = rows[1:] + np.minimum(np.concatenate((after, before[::-1])), params.window)
        del before, after
        items, weights = np.concatenate((items, items[::-1])), np.concatenate((weights, weights[::-1]))
        gains = weights / np.sqrt(popularity)[items]
        gains[count:] *= params.backward
        by_item = csr_array((gains, items, rows), shape=(2 * count, data.item_count)).T.tocsr()
        steps = Steps.of(by_item), Steps(rows[1:], ends, items, weights)
        scale = (popularity**-params.beta).astype(np.float32)
        links = two_step_links(*steps, scale, params.neighbours, context, params.decay)
        return cls(params=params, links=links)

    def interests(self, query: Query) -> tuple[Ints, Floats]:
        items, weights = (column[: self.params.window] for column in super().interests(query))
        fades = self.params.decay ** np.arange(len(items))
        return items.astype(np.int32), (weights * fades).astype(np.float32)
