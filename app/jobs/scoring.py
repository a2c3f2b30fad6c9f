"""A list for every customer, made on the Dask cluster by the pipeline that answers requests."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain, islice
from typing import Any

from app.algorithms.packing import Arrays, pack, unpack
from app.algorithms.popular import Popular
from app.jobs.cluster import DaskMap, Parcel
from app.records import now
from app.serving import batch
from app.serving.bestsellers import Bestsellers
from app.serving.options import RecommendationRequest
from app.serving.registry import Served
from app.serving.view import View
from app.settings import Settings
from app.state.live import LiveState
from app.state.replica import Replica
from app.state.snapshots import Snapshot, capture

Rows = list[dict[str, Any]]
# Blocks that are out at once, for each thread of the cluster. Their rows wait here until all are back.
BLOCKS_PER_THREAD = 2


def on_cluster(settings: Settings, served: Served, options: RecommendationRequest) -> Iterator[Rows]:
    """The blocks of `batch.rows_for`, in order. A cluster that cannot do the first is an error here."""
    blocks = _scored(settings, served, options)
    return chain(list(islice(blocks, 1)), blocks)


def _scored(settings: Settings, served: Served, options: RecommendationRequest) -> Iterator[Rows]:
    assert settings.dask_scheduler
    with DaskMap(settings.dask_scheduler) as parallel:
        shop, blocks = _packed(settings, served, options)
        for some in batched(blocks, BLOCKS_PER_THREAD * parallel.width, strict=False):
            yield from parallel(_rows_for, some, shop, options)


def _packed(
    settings: Settings, served: Served, options: RecommendationRequest
) -> tuple[Parcel, Iterator[range]]:
    # A copy of its own stands still while it is packed, and holds up no write meanwhile.
    with closing(Replica(settings)) as replica:
        state = replica.state
        models = pack([served.model, Bestsellers().of(state)])
        shop = _Shop(capture(state), served._replace(model=None), models, now())
        return Parcel.of(shop), batch.blocks(state, options)


@dataclass
class _Shop:
    """All that a view needs, so that a Dask worker needs neither the database nor the model store."""

    snapshot: Snapshot
    served: Served
    # The served model, and the bestsellers.
    models: tuple[Any, Arrays]
    now: int

    @cached_property
    def view(self) -> View:
        model, popular = unpack(*self.models)
        return View(self.snapshot.state(""), self.served._replace(model=model), _Counted(popular), self.now)


class _Counted(Bestsellers):
    """Counted again from a new snapshot, they would have another clock and half-life than the server's."""

    def __init__(self, popular: Popular) -> None:
        super().__init__()
        self._popular = popular

    def of(self, state: LiveState, *, patient: bool = True) -> Popular:
        return self._popular


def _rows_for(users: range, shop: _Shop, options: RecommendationRequest) -> Rows:
    return batch.rows_for(shop.view, options, users)
