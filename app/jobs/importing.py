"""The job that imports a file: check all of it into a spool, then commit short, resumable chunks."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from app.errors import InvalidInputError
from app.files.ahead import one_ahead
from app.files.formats import file_stamp
from app.files.options import ImportOptions
from app.files.spool import Spool, spool_file
from app.jobs.leftovers import UPLOAD_FILE, spool_folder
from app.jobs.pace import Pace
from app.jobs.run import Result, Run
from app.records import EVENT, EventBatch, Item
from app.state.editing import set_config, upsert_items
from app.state.erasures import barred_from
from app.state.numbers import NumberMemory
from app.state.recording import record
from app.state.replica import Draft
from app.state.rows import fingerprints

Chunk = EventBatch | list[Item]

# The most rows in a commit. On an idle machine, each takes some tens of milliseconds.
SQLITE_CHUNK, POSTGRESQL_CHUNK, ITEM_CHUNK = 16_384, 4096, 1024
READING_SHARE = 0.3
# An event type that a file brings along weighs this much until the shop says otherwise.
NEW_TYPE_WEIGHT = 0.3


class _RehearsalError(Exception):
    """Rolls back a chunk that was only tried."""


def import_file(run: Run) -> Result:
    replica, kind = run.replica, run.job.request["kind"]
    options = ImportOptions.model_validate(run.job.request["options"])
    spool = _spool(run, options)
    size = ITEM_CHUNK if kind == "items" else SQLITE_CHUNK if replica.database.is_sqlite else POSTGRESQL_CHUNK
    done = run.job.result or {"accepted": 0, "duplicates": 0}
    if kind == "events":
        # Loads the kernel now, and not inside a commit that live writes wait for.
        fingerprints(np.zeros(0, EVENT), {}, None)
    if not run.job.result and kind == "events":
        _register_types(run, spool)
        _rehearse(run, spool, size)
    pace, memories = Pace(replica, size), (NumberMemory(), NumberMemory())
    for chunk in _paced(one_ahead(spool.batches(done["accepted"] + done["duplicates"], size)), pace):
        with pace.commit(len(chunk)) as draft:
            accepted = _store(run, draft, chunk, *memories)
            done = {
                "accepted": done["accepted"] + accepted,
                "duplicates": done["duplicates"] + len(chunk) - accepted,
            }
            run.keep(draft.connection, result=done)
        run.progress(READING_SHARE + (1 - READING_SHARE) * sum(done.values()) / spool.rows)
    for facts in spool.item_facts():
        for chunk in _item_chunks(facts):
            with replica.write() as draft:
                upsert_items(draft, chunk, only_missing=True)
            run.progress(1)
    if options.mark_missing_unavailable and kind == "items":
        done["marked_unavailable"] = _mark_missing(run, spool)
    return asdict(spool.summary) | done


def _paced(chunks: Iterable[Chunk], pace: Pace) -> Iterator[Chunk]:
    for chunk in chunks:
        start = 0
        while start < len(chunk):
            # Equal parts, so that no commit is spent on a remainder.
            left = len(chunk) - start
            count = left // math.ceil(left / pace.rows)
            yield chunk if count == len(chunk) else chunk[start : start + count]
            start += count


def _store(run: Run, draft: Draft, chunk: Chunk, users: NumberMemory, items: NumberMemory) -> int:
    """How many rows were new. A customer who was erased during the import stays erased."""
    if not isinstance(chunk, EventBatch):
        return upsert_items(draft, chunk).accepted
    if barred := barred_from(draft.connection, run.job.job_id):
        chunk = chunk[[user_id not in barred for user_id in chunk.user_ids]]
    assert chunk.codes is not None
    numbers = (
        users.number(chunk.user_ids, chunk.codes[0], draft.state.customers, draft.change.new_users),
        items.number(chunk.item_ids, chunk.codes[1], draft.state.catalogue, draft.change.new_items),
    )
    return record(draft, [chunk], numbers)[0].accepted if len(chunk) else 0


def _spool(run: Run, options: ImportOptions) -> Spool:
    replica, request = run.replica, run.job.request
    folder = spool_folder(replica.settings, run.job.job_id)
    if spool := Spool.open(folder):
        return spool
    upload = request.get("upload")
    source = replica.artefacts.folder(upload) / UPLOAD_FILE if upload else Path(request["path"])
    # Resuming skips rows by their count, which means nothing in another file.
    if not upload and file_stamp(source) != request["stamp"]:
        raise InvalidInputError(f"{request['name']} has changed since its import began. Import it again.")
    config = replica.catch_up().config
    return spool_file(
        source,
        name=request["name"],
        kind=request["kind"],
        options=options,
        folder=folder,
        event_types=config.event_types,
        rating_scale=config.rating_scale,
        max_bytes=replica.settings.max_unpacked_bytes,
        progress=lambda fraction: run.progress(READING_SHARE * fraction),
    )


def _register_types(run: Run, spool: Spool) -> None:
    if spool.summary.new_types:
        with run.replica.write() as draft:
            config = draft.state.config
            new = {
                name: NEW_TYPE_WEIGHT for name in spool.summary.new_types if name not in config.event_types
            }
            set_config(draft, config.with_weights(new))


def _rehearse(run: Run, spool: Spool, size: int) -> None:
    """Tries every chunk first where an event id that is already stored can refuse a row."""
    can_fail = "event_id" in spool.summary.columns and run.replica.catch_up().tally.total > 0
    memories = NumberMemory(), NumberMemory()
    for chunk in spool.batches(0, size // 4) if can_fail else ():
        if isinstance(chunk, EventBatch) and chunk.event_ids:
            with suppress(_RehearsalError), run.replica.write() as draft:
                _store(run, draft, chunk, *memories)
                raise _RehearsalError
        run.progress(READING_SHARE)


def _mark_missing(run: Run, spool: Spool) -> int:
    if not spool.rows:
        raise InvalidInputError(
            "The file has no items, so this would make every item unavailable. Check the file."
        )
    catalogue = run.replica.catch_up().catalogue
    missing = catalogue.listable.copy()
    for chunk in spool.batches(0, SQLITE_CHUNK):
        assert isinstance(chunk, list)
        missing[catalogue.known(item["item_id"] for item in chunk)] = False
    items: list[Item] = [
        {"item_id": catalogue.ids[item], "available": False} for item in np.flatnonzero(missing)
    ]
    for chunk in _item_chunks(items):
        with run.replica.write() as draft:
            upsert_items(draft, chunk)
        run.progress(1)
    return len(items)


def _item_chunks(items: list[Item]) -> Iterator[list[Item]]:
    return (items[start : start + ITEM_CHUNK] for start in range(0, len(items), ITEM_CHUNK))
