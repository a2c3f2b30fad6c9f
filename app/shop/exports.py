"""Everything that a shop has stored, or a list for every customer, as a stream of bytes."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from app.files.options import ExportFormat, ExportKind
from app.records import EventBatch, now
from app.serving import pipeline
from app.serving.options import RecommendationRequest
from app.shop.paging import check_length
from app.shop.shop import Shop
from app.state import rows
from app.storage import history

ITEMS_PER_CHUNK = 5000
ROWS_PER_CHUNK = 20_000


def export(
    shop: Shop, kind: ExportKind, file_format: ExportFormat, options: RecommendationRequest | None = None
) -> Iterator[bytes]:
    """`options` shape each customer's recommendations. They are checked before the first byte."""
    from app.files.writing import write_records  # A serving process loads polars only if it must.

    chunks: Iterator[Any]
    if kind == "recommendations":
        options = options or RecommendationRequest()
        check_length(shop.settings, options.n, "n")
        view = pipeline.View(shop.state, shop.registry.named(options.model), shop.bestsellers, now())
        pipeline.recommend(view, options)
        chunks = _recommendations(view, options)
    else:
        chunks = _items(shop) if kind == "items" else _history(shop, ratings=kind == "ratings")
    return write_records(kind, file_format, chunks)


def _history(shop: Shop, *, ratings: bool) -> Iterator[EventBatch]:
    with shop.database.read() as connection:
        for columns in history.stream(
            connection, history.ratings if ratings else history.events, in_order=True
        ):
            batch = rows.as_batch(shop.replica.catch_up(), columns)
            # Rows of a customer who was erased after the export began.
            yield (
                batch.select([user_id != "" for user_id in batch.user_ids]) if "" in batch.user_ids else batch
            )


def _items(shop: Shop) -> Iterator[list[dict[str, Any]]]:
    catalogue = shop.state.catalogue
    # By id, since numbers depend on whether items or events were imported first.
    numbers = iter(sorted(np.flatnonzero(catalogue.exists).tolist(), key=catalogue.ids.__getitem__))
    while chunk := list(islice(numbers, ITEMS_PER_CHUNK)):
        yield [{"item_id": catalogue.ids[item], **catalogue.document(item)} for item in chunk]


def _recommendations(view: pipeline.View, options: RecommendationRequest) -> Iterator[list[dict[str, Any]]]:
    customers = view.state.customers
    lines = (
        {"user_id": customers.ids[user], "rank": rank, **item}
        for user in filter(customers.is_current, range(len(customers.ids)))
        for rank, item in enumerate(
            pipeline.recommend(view, options.model_copy(update={"user_id": customers.ids[user]})), 1
        )
    )
    while chunk := list(islice(lines, ROWS_PER_CHUNK)):
        yield chunk
