"""A whole shop in one file, from either database and into either.

The file is a ZIP archive: a manifest, each table as JSON Lines of column chunks, and each model version.
"""

import os
import secrets
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo, is_zipfile

import numpy as np
import orjson

from app.errors import ConflictError, InvalidInputError
from app.jobs import compaction
from app.records import format_time, now
from app.settings import Settings
from app.shop import presence
from app.shop.secret import SECRET_FILE, Secret
from app.state.replica import Replica
from app.storage import changes, documents, dumps, jobs, models, schema
from app.storage.artefacts import Artefacts, UnreadableError
from app.storage.database import Connection, Database

FORMAT = 1
MANIFEST = "nextpick-backup.json"
# Takes the name of what is being copied, and how many rows of it are done.
Progress = Callable[[str, int], None]


def back_up(settings: Settings, path: Path, progress: Progress) -> dict[str, Any]:
    """Copies one moment of the database, and holds up no write meanwhile."""
    if not path.parent.is_dir():
        raise InvalidInputError(f"There is no folder {path.parent}.")
    if path.exists() and not _is_backup(path):
        raise InvalidInputError(f"{path} exists and is not a backup. Name a new file, such as shop.zip.")
    with (
        closing(Database(settings)) as database,
        _new_archive(path) as archive,
        database.read() as connection,
    ):
        if path.exists() and not changes.head(connection).revision:
            raise ConflictError(
                f"This database is empty, so {path} is kept. Check NEXTPICK_DATA_DIR and NEXTPICK_DATABASE_URL."
            )
        artefacts, versions = Artefacts(settings, database.identity), models.all_versions(connection)
        # Models first, before a training can retire one.
        saved = [each.artefact for each in versions if _write_model(archive, artefacts, each.artefact)]
        manifest = {
            "format": FORMAT,
            "release": version("nextpick"),
            "schema": schema.current_schema(connection),
            "made_at": format_time(now()),
            "models": saved,
            "rows": {
                name: _write_table(archive, name, chunks, progress) for name, chunks in dumps.dump(connection)
            },
        }
        archive.writestr(MANIFEST, orjson.dumps(manifest))
    source = "NEXTPICK_SECRET" if settings.secret else settings.data_dir.resolve() / SECRET_FILE
    advice = (
        f"The secret is not in the backup. Keep a copy of {source} in another place: "
        "validity sets and public keys work only with it."
    )
    return _report(path, manifest, advice) | {"unreadable_versions": len(versions) - len(saved)}


def restore(settings: Settings, path: Path, progress: Progress, *, replace: bool) -> dict[str, Any]:
    """All or nothing. The shop gets a new identity, so it can share a model store with its original."""
    if not _is_backup(path):
        raise InvalidInputError(f"{path} is not a file that `nextpick backup` wrote, or it is cut short.")
    identity = secrets.token_hex(8)
    artefacts = Artefacts(settings, identity)
    with closing(Database(settings)) as database, ZipFile(path) as archive:
        try:
            with _damage_named(path), database.write() as connection:
                _check_target(connection, replace=replace)
                manifest = _load_tables(archive, connection, progress)
                renamed = {name: _read_model(archive, artefacts, name) for name in manifest["models"]}
                dumps.adopt(connection, identity, renamed)
        except BaseException:
            artefacts.delete_all()
            raise
        Artefacts(settings, database.identity).delete_all()
    progress("live state", 0)
    with closing(Replica(settings)) as replica:
        compaction.renew_snapshot(replica)
        with replica.database.read() as connection:
            return _report(path, manifest, _advice_on_secret(settings, connection))


def _is_backup(path: Path) -> bool:
    if not (path.is_file() and is_zipfile(path)):
        return False
    with _damage_named(path), ZipFile(path) as archive:
        return MANIFEST in archive.namelist()


@contextmanager
def _new_archive(path: Path) -> Iterator[ZipFile]:
    """Only its owner may read it, and it takes its name once it is whole and on the disk."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        (draft := Path(folder) / "draft").touch(0o600)
        with draft.open("wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                yield archive
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except BadZipFile, EOFError, KeyError, ValueError, zlib.error:
        raise InvalidInputError(f"{path} is damaged. Nothing was changed: use another backup.") from None


def _write_table(archive: ZipFile, name: str, chunks: Iterator[dumps.Chunk], progress: Progress) -> int:
    rows = 0
    with archive.open(f"tables/{name}.jsonl", "w", force_zip64=True) as member:
        for chunk in chunks:
            member.write(orjson.dumps(chunk, option=orjson.OPT_APPEND_NEWLINE))
            progress(name, rows := rows + dumps.length(chunk))
    return rows


def _read_table(archive: ZipFile, name: str, progress: Progress) -> Iterator[dumps.Chunk]:
    rows = 0
    with archive.open(f"tables/{name}.jsonl") as member:
        for chunk in map(orjson.loads, member):
            yield chunk
            progress(name, rows := rows + dumps.length(chunk))


def _write_model(archive: ZipFile, artefacts: Artefacts, name: str) -> bool:
    try:
        description, arrays = artefacts.load(name)
    except UnreadableError:
        return False
    archive.writestr(f"models/{name}/model.json", orjson.dumps([description, list(arrays)]))
    for key, array in arrays.items():
        # Deflating a float's noise takes long and saves little.
        entry = f"models/{name}/{key}.npy"
        is_dense = array.dtype.kind == "f" and 2 * np.count_nonzero(array) > array.size
        with archive.open(ZipInfo(entry) if is_dense else entry, "w", force_zip64=True) as member:
            np.save(member, array, allow_pickle=False)
    return True


def _read_model(archive: ZipFile, artefacts: Artefacts, name: str) -> str:
    description, keys = orjson.loads(archive.read(f"models/{name}/model.json"))
    arrays = {}
    for key in keys:
        if not key.isidentifier():  # It becomes a file's name.
            raise ValueError
        with archive.open(f"models/{name}/{key}.npy") as member:
            arrays[key] = np.lib.format.read_array(member, allow_pickle=False)
    return artefacts.save("model", description, arrays)


def _check_target(connection: Connection, *, replace: bool) -> None:
    if changes.head(connection).revision and not replace:
        raise ConflictError(
            "This database holds a shop. Restore into an empty one, or pass --replace to lose it."
        )
    for name in presence.running(connection):
        raise ConflictError(
            f"The {name} uses this database. Stop it first; "
            f"one that was killed counts as stopped after {presence.SILENCE_SECONDS} seconds."
        )


def _load_tables(archive: ZipFile, connection: Connection, progress: Progress) -> dict[str, Any]:
    manifest: dict[str, Any] = orjson.loads(archive.read(MANIFEST))
    if manifest["format"] != FORMAT:
        raise ConflictError("The backup is from a newer release than this one. Upgrade nextpick.")
    schema.start_over(connection, manifest["schema"])
    for name, rows in manifest["rows"].items():
        if dumps.load(connection, name, _read_table(archive, name, progress)) != rows:
            raise ValueError
    schema.migrate(connection)
    # Their uploads and their workers belong to the original.
    for job in jobs.unfinished(connection):
        jobs.cancel(connection, job.job_id)
    for name in documents.read(connection, presence.TOPIC):
        documents.remove(connection, presence.TOPIC, name)
    return manifest


def _advice_on_secret(settings: Settings, connection: Connection) -> str:
    try:
        Secret(settings).check(connection)
    except ConflictError as error:
        return f"The server will not start yet. {error.detail}"
    return "Nothing more is needed: the secret here suits this shop."


def _report(path: Path, manifest: dict[str, Any], advice: str) -> dict[str, Any]:
    return {
        "file": str(path),
        "made_at": manifest["made_at"],
        "rows": manifest["rows"],
        "model_versions": len(manifest["models"]),
        "secret": advice,
    }
