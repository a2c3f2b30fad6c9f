"""Everything that a shop has stored, or a list for every customer, as a stream of bytes."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np

from app.errors import InvalidInputError
from app.files.options import ExportFormat, ExportKind
from app.jobs import scoring
from app.records import EventBatch
from app.serving import batch
from app.serving.options import RecommendationRequest
from app.shop import lists
from app.shop.shop import Shop
from app.state import rows
from app.storage import history

ITEMS_PER_CHUNK = 5000


def export(
    shop: Shop, kind: ExportKind, file_format: ExportFormat, options: RecommendationRequest | None = None
) -> Iterator[bytes]:
    """`options` shape each customer's recommendations. They are checked before the first byte."""
    from app.files.writing import write_records  # A serving process loads polars only if it must.

    if kind == "recommendations":
        options = lists.for_everyone(shop, options or RecommendationRequest())
        return write_records(kind, file_format, _lists(shop, options), options.fields)
    if options and options.model_fields_set:
        stray = min(options.model_fields_set)
        raise InvalidInputError(f"{stray} shapes recommendations only. Leave it out for {kind}.", field=stray)
    chunks = _items(shop) if kind == "items" else _history(shop, ratings=kind == "ratings")
    return write_records(kind, file_format, chunks)


def _history(shop: Shop, *, ratings: bool) -> Iterator[EventBatch]:
    with shop.database.read() as connection:
        for columns in history.stream(
            connection, history.ratings if ratings else history.events, in_order=True
        ):
            events = rows.as_batch(shop.replica.catch_up(), columns)
            # Rows of a customer who was erased after the export began.
            if "" in events.user_ids:
                events = events[[user_id != "" for user_id in events.user_ids]]
            yield events


def _items(shop: Shop) -> Iterator[list[dict[str, Any]]]:
    catalogue = shop.state.catalogue
    # Spelled out, since an empty cell would leave an item as the importing shop has it.
    defaults = {"available": True, "ignored": False}
    # By id, since numbers depend on whether items or events were imported first.
    numbers = sorted(np.flatnonzero(catalogue.exists).tolist(), key=catalogue.ids.__getitem__)
    for chunk in batched(numbers, ITEMS_PER_CHUNK, strict=False):
        yield [{"item_id": catalogue.ids[item], **defaults, **catalogue.document(item)} for item in chunk]


def _lists(shop: Shop, options: RecommendationRequest) -> Iterator[list[dict[str, Any]]]:
    view = lists.view_of(shop, options.model)
    if shop.settings.dask_scheduler:
        # The cluster works on a copy, which knows nothing of a customer who is erased meanwhile.
        blocks = scoring.on_cluster(shop.settings, view.served, options)
        return ([row for row in rows if row["user_id"] in shop.state.customers.numbers] for rows in blocks)
    return (batch.rows_for(view, options, users) for users in batch.blocks(view.state, options))
