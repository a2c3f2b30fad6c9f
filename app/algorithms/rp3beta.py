"""A random walk from an item through its customers to their other items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from app.algorithms.context import Context
from app.algorithms.data import Dataset
from app.algorithms.links import LinkModel, LinkParams, Steps, affinities, two_step_links


class Rp3betaParams(LinkParams):
    alpha: float = Field(0.8, ge=0, le=3, description="The power of each step's probability.")
    beta: float = Field(0.3, ge=0, le=2, description="How strongly popular items are held back.")


@dataclass(eq=False, kw_only=True)
class Rp3beta(LinkModel):
    """A three-step random walk with a popularity penalty, which suits large and sparse catalogues.

    link(i, j) = Σ P(u | i)^alpha · P(j | u)^alpha / popularity(j)^beta over the customers u.
    """

    name = "rp3beta"
    params_type = Rp3betaParams

    @classmethod
    def fit(cls, data: Dataset, params: Rp3betaParams, context: Context) -> Self:
        by_user = affinities(data, params, context)
        by_item = by_user.T.tocsr()
        # A faded customer or item still counts as one, or dividing by its total would undo the fading.
        popularity = np.maximum(by_item.sum(axis=1), 1, dtype=np.float32)
        by_item.data /= popularity.repeat(np.diff(by_item.indptr))
        by_user.data /= np.maximum(by_user.sum(axis=1), 1).repeat(np.diff(by_user.indptr))
        by_item.data **= params.alpha
        by_user.data **= params.alpha
        steps = Steps.of(by_item), Steps.of(by_user)
        scale = (popularity**-params.beta).astype(np.float32)
        return cls(links=two_step_links(*steps, scale, params.neighbours, context))
