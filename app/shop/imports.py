"""Starting an import, from a file on this host or from an upload."""

import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from app.errors import InvalidInputError, NextpickError, TooLargeError
from app.files.formats import file_stamp
from app.files.options import ImportOptions
from app.jobs.leftovers import UPLOAD_FILE
from app.jobs.queue import submit
from app.jobs.run import lease_end
from app.records import SECOND, RecordKind, now
from app.shop.shop import Shop
from app.storage import jobs
from app.storage.jobs import Job


def claim_file(shop: Shop, kind: RecordKind, path: Path, options: ImportOptions) -> Job:
    """A job for the caller to run: the one that a killed command left for this very file, or a new one."""
    request = _request(kind, _checked(path).name, options)
    request |= {"path": str(path.resolve()), "stamp": file_stamp(path)}
    with shop.database.read() as connection:
        earlier = [job for job in jobs.unfinished(connection) if job.request == request]
    for job in earlier[:1]:
        # If its lease is renewed meanwhile, it is alive, and the claim fails.
        time.sleep(max(job.lease_until - now(), 0) / SECOND)
        with shop.database.write() as connection:
            if resumed := jobs.claim(connection, job, lease_end(shop.settings)):
                return resumed
    with shop.replica.write() as draft:
        return submit(draft, shop.settings, "import", request, claimed=True)


def store_upload(shop: Shop, chunks: Iterable[bytes]) -> str:
    """Puts the bytes where every worker can read them, and returns their name there."""
    room = limit = shop.settings.max_upload_bytes
    with shop.replica.artefacts.create("upload") as folder, (folder / UPLOAD_FILE).open("wb") as file:
        for chunk in chunks:
            if (room := room - len(chunk)) < 0:
                raise upload_too_large(limit)
            file.write(chunk)
    return folder.name


def upload_too_large(limit: int) -> TooLargeError:
    return TooLargeError(
        f"An upload may have {limit:,} bytes. Gzip or split the file, or use `nextpick import`."
    )


def upload_path(shop: Shop, upload: str) -> Path:
    return shop.replica.artefacts.folder(upload) / UPLOAD_FILE


def discard_upload(shop: Shop, upload: str) -> None:
    shop.replica.artefacts.delete(upload)


def column_choices(pairs: Iterable[str]) -> dict[str, str]:
    choices = [pair.partition("=") for pair in pairs]
    if not all(equals for _, equals, _ in choices):
        raise InvalidInputError("Name a column as FIELD=COLUMN, such as user_id=Customer.", field="column")
    return {field: column for field, _, column in choices}


def request_import(shop: Shop, kind: RecordKind, upload: str, name: str, options: ImportOptions) -> Job:
    try:
        with shop.replica.write() as draft:
            return submit(draft, shop.settings, "import", _request(kind, name, options) | {"upload": upload})
    except NextpickError:
        discard_upload(shop, upload)
        raise


def preview(shop: Shop, kind: RecordKind, path: Path, name: str, options: ImportOptions) -> dict[str, Any]:
    """How the file would be read. Nothing is stored."""
    from app.files.preview import preview_file  # A serving process loads polars only if it must.

    return asdict(
        preview_file(
            _checked(path),
            name=name,
            kind=kind,
            options=options,
            event_types=shop.state.config.event_types,
            max_bytes=shop.settings.max_unpacked_bytes,
            rating_scale=shop.state.config.rating_scale,
        )
    )


def headers(shop: Shop, kind: RecordKind, path: Path, name: str, options: ImportOptions) -> list[str]:
    from app.files.preview import read_headers

    types, limit = shop.state.config.event_types, shop.settings.max_unpacked_bytes
    return read_headers(
        _checked(path), name=name, kind=kind, options=options, event_types=types, max_bytes=limit
    )


def _checked(path: Path) -> Path:
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a file.")
    return path


def _request(kind: RecordKind, name: str, options: ImportOptions) -> dict[str, Any]:
    return {"kind": kind, "name": name, "options": options.model_dump(mode="json", exclude_defaults=True)}
