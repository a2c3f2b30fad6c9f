"""From the bytes that arrived to a table: unpack, tell the format, decode."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from app.errors import InvalidInputError, TooLargeError
from app.files.delimited import open_delimited
from app.files.documents import open_documents
from app.files.formats import named_format
from app.files.headers import HeaderFinder
from app.files.options import ImportOptions
from app.files.parquet import open_parquet
from app.files.table import Table, require_size
from app.files.text import TextFile, text_file
from app.files.workbook import open_workbook

BLOCK = 1 << 20
# Real exports pack to a fifth or a fiftieth. Past this ratio, only a small file is unpacked.
MOST_COMPRESSION, SMALL_TEXT, SMALL_FILE = 200, 4 << 20, 32 << 20


def open_table(
    source: Path, *, name: str, options: ImportOptions, finder: HeaderFinder, scratch: Path, max_bytes: int
) -> Table:
    """The content decides the format wherever it can. Errors do not yet name the file."""
    size = source.stat().st_size
    if size > max_bytes:
        raise TooLargeError(
            f"it has over {max_bytes:,} bytes. Split it, or raise NEXTPICK_MAX_UNPACKED_BYTES."
        )
    max_bytes = min(max_bytes, max(SMALL_FILE, MOST_COMPRESSION * size))
    try:
        path = _unpack(source, scratch, min(max_bytes, max(SMALL_TEXT, MOST_COMPRESSION * size)))
        start = _start_of(path)
        if options.format == "xlsx" or (options.format is None and start.startswith(b"PK\x03\x04")):
            return open_workbook(path, options.sheet, finder, max_bytes)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidInputError(f"it cannot be unpacked ({error}). Export or copy it again.") from error
    if options.format == "parquet" or (options.format is None and start.startswith(b"PAR1\x15")):
        return open_parquet(path, max_bytes)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidInputError("it is an old or password-protected workbook. Save it as .xlsx or CSV.")

    return _open_text(text_file(path, options.encoding), name, options, finder, scratch)


def _open_text(
    text: TextFile, name: str, options: ImportOptions, finder: HeaderFinder, scratch: Path
) -> Table:
    start = text.start(4096).lstrip()
    if "\0" in start[:16]:
        raise InvalidInputError("it is not CSV, JSON, Parquet or xlsx. If it is text, pass --encoding.")
    looks_like_json = options.format is None and re.match(r'\{\s*["}]|\[\s*([][{"]|\d+\s*,)', start)
    stated = options.format or named_format(name)
    # Only JSON Lines has no way to say "no records" but an empty file.
    if not start and stated != "jsonl":
        raise InvalidInputError("it holds no table. Check that the export has finished.")
    if looks_like_json or stated in ("json", "jsonl"):
        return open_documents(text, scratch)
    delimiter = options.delimiter or {"tsv": "\t", "dat": "::"}.get(options.format or "")
    return open_delimited(text, delimiter, finder, quotes=options.quotes)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _blocks(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(file.read, BLOCK), b"")


def _unpack(path: Path, scratch: Path, max_bytes: int) -> Path:
    if _start_of(path).startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed:
            path = _copy(_blocks(packed), scratch / "gunzipped", max_bytes)
    if not _start_of(path).startswith(b"PK\x03\x04"):
        return path
    with zipfile.ZipFile(path) as archive:
        # zipfile never reads past a member's declared size, and the workbook's members are read through it.
        require_size(sum(member.file_size for member in archive.infolist()), max_bytes)
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if "xl/workbook.xml" in names:
            return path
        if len(names) != 1:
            raise InvalidInputError(f"it is an archive of {len(names)} files. Import one CSV or xlsx file.")
        with archive.open(names[0]) as member:
            return _copy(_blocks(member), scratch / "unzipped", max_bytes)


def _copy(blocks: Iterator[bytes], target: Path, max_bytes: int) -> Path:
    with target.open("wb") as file:
        for block in blocks:
            require_size(file.tell() + len(block), max_bytes)
            file.write(block)
    return target
