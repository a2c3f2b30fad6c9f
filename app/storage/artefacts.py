"""The model store: immutable, checksummed folders of arrays and JSON, and files that wait for a job."""

import hashlib
import mmap
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import orjson
import xxhash
from fsspec.implementations.local import LocalFileSystem
from numpy.typing import NDArray

from app.algorithms.packing import Arrays
from app.errors import InvalidInputError, UnavailableError
from app.records import SECOND, now
from app.settings import Settings

FORMAT = 1
MANIFEST = "manifest.json"
MARK = "mark"
# Smaller arrays are copied into memory, where no later damage to their files can reach a request.
LARGEST_COPIED_BYTES = 4 << 20
# Long enough for any upload or artefact to have found its row.
GRACE = 6 * 3600 * SECOND


class UnreadableError(UnavailableError):
    """An artefact is missing or damaged. The database can rebuild what it held."""


class Artefacts:
    """Everything lies under the database's identity, so that it is never used with another database.

    Arrays are memory-mapped, so a remote store has a copy in the data folder.
    """

    def __init__(self, settings: Settings, identity: str) -> None:
        self._identity = identity
        try:
            self._store, root = fsspec.url_to_fs(settings.model_store or str(settings.data_dir / "store"))
        except ImportError, ValueError:
            raise InvalidInputError(
                "NEXTPICK_MODEL_STORE must be a folder, or an fsspec URL whose package (such as s3fs) is installed."
            ) from None
        self._root = f"{root}/{identity}"
        self._is_remote = not isinstance(self._store, LocalFileSystem)
        self._local = settings.data_dir / "store" / identity if self._is_remote else Path(self._root)

    @contextmanager
    def create(self, kind: str) -> Iterator[Path]:
        """A folder to fill, whose name is the artefact's. It is durable, or gone, once the block ends."""
        folder = self._local / f"{kind}-{now()}-{secrets.token_hex(4)}"
        try:
            folder.mkdir(parents=True)
            yield folder
            for path in [*folder.iterdir(), folder, self._local]:
                _flush(path)
            if self._is_remote:
                self._store.put(str(folder), f"{self._root}/{folder.name}", recursive=True)
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                raise UnavailableError(
                    f"The model store cannot be written: {error.strerror or error}. "
                    "Check that it has room and may be written."
                ) from None
            raise

    def folder(self, name: str) -> Path:
        folder = self._local / name
        if self._is_remote and not folder.exists():
            partial = self._local / f"{name}.{secrets.token_hex(4)}"
            self._store.get(f"{self._root}/{name}", str(partial), recursive=True)
            with suppress(OSError):  # Another process was quicker.
                partial.rename(folder)
            shutil.rmtree(partial, ignore_errors=True)
        return folder

    def save(self, kind: str, description: Any, arrays: Arrays) -> str:
        with self.create(kind) as folder:
            checksums = {}
            for name, array in arrays.items():
                np.save(folder / f"{name}.npy", array, allow_pickle=False)
                checksums[name] = _checksum(folder / f"{name}.npy")
            content = {"format": FORMAT, "identity": self._identity, "arrays": checksums, "body": description}
            manifest = orjson.dumps(content)
            (folder / MANIFEST).write_bytes(manifest)
            (folder / "checksum").write_text(xxhash.xxh3_64_hexdigest(manifest))
        return folder.name

    def load(self, name: str) -> tuple[Any, Arrays]:
        try:
            folder = self.folder(name)
            _verify(folder / MANIFEST, (folder / "checksum").read_text())
            manifest = orjson.loads((folder / MANIFEST).read_bytes())
            if (manifest["format"], manifest["identity"]) != (FORMAT, self._identity):
                raise ValueError("it belongs to another release or database")
            arrays = {}
            for key, checksum in manifest["arrays"].items():
                _verify(folder / f"{key}.npy", checksum)
                arrays[key] = _array(folder / f"{key}.npy")
        except (OSError, ValueError) as error:
            if self._is_remote:
                shutil.rmtree(self._local / name, ignore_errors=True)
            cause = error.strerror or "it is missing" if isinstance(error, OSError) else error
            raise UnreadableError(f"{name} cannot be read from the model store: {cause}.") from None
        return manifest["body"], arrays

    def delete(self, name: str) -> None:
        shutil.rmtree(self._local / name, ignore_errors=True)
        if self._is_remote:
            with suppress(FileNotFoundError):
                self._store.rm(f"{self._root}/{name}", recursive=True)

    def delete_all(self) -> None:
        self.delete("")

    def sweep(self, keep: set[str], *, older_than: int, kind: str = "*") -> None:
        """Deletes what a crash left behind, and this host's copies of what was deleted elsewhere."""
        for name in (self._copies(kind) | self._stored(kind)) - keep:
            if created_at(name) < older_than:
                self.delete(name)

    def drop_stale_copies(self) -> None:
        """For a host with no worker to sweep: its copies of a remote store may hold erased customers."""
        for name in self._copies("*") - self._stored("*") if self._is_remote else ():
            if created_at(name) < now() - GRACE:
                shutil.rmtree(self._local / name, ignore_errors=True)

    def mark(self) -> str:
        """A word kept in the store, by which replicas tell whether they share it, whatever its path."""
        path = f"{self._root}/{MARK}"
        try:
            if not self._store.exists(path):
                self._store.makedirs(self._root, exist_ok=True)
                self._store.pipe_file(path, secrets.token_hex(8).encode())
            return str(self._store.cat_file(path).decode(errors="replace"))
        except OSError as error:
            raise UnavailableError(f"The model store cannot be used: {error.strerror or error}.") from None

    def _copies(self, kind: str) -> set[str]:
        return {path.name for path in self._local.glob(f"{kind}-*-*")}

    def _stored(self, kind: str) -> set[str]:
        self._store.invalidate_cache()
        return {Path(path).name for path in self._store.glob(f"{self._root}/{kind}-*-*")}


def created_at(name: str) -> int:
    return int(name.split("-")[1])


def _array(path: Path) -> NDArray[Any]:
    # Copy-on-write, because kernels would compile again for read-only arrays.
    mapped = np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
    if not 0 < mapped.nbytes <= LARGEST_COPIED_BYTES:
        return mapped
    # Whole pages keep the file's alignment, and go back to the system with the model.
    pages = mmap.mmap(-1, mapped.nbytes, flags=mmap.MAP_PRIVATE)
    copied: NDArray[Any] = np.ndarray(mapped.shape, mapped.dtype, pages, strides=mapped.strides)
    copied[...] = mapped
    return copied


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def _verify(path: Path, expected: str) -> None:
    if _checksum(path) != expected:
        raise ValueError(f"{path.name} is damaged")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
