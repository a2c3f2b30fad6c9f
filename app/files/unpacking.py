"""From the bytes that arrived to a table: unpack, tell the format, decode."""

import codecs
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from app.errors import InvalidInputError, TooLargeError
from app.files.delimited import open_delimited
from app.files.documents import open_documents
from app.files.formats import named_format
from app.files.headers import HeaderFinder
from app.files.options import ImportOptions
from app.files.parquet import open_parquet
from app.files.table import Table
from app.files.workbook import open_workbook

BLOCK = 1 << 20
# What spreadsheets write, likeliest first: a few accented letters fit several of them equally well.
CODE_PAGES = ("utf_8", "utf_16", "utf_32", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "utf_16_le")


def open_table(
    source: Path, *, name: str, options: ImportOptions, finder: HeaderFinder, scratch: Path, max_bytes: int
) -> Table:
    """The content decides the format wherever it can. Errors do not yet name the file."""
    _require_size(source.stat().st_size, max_bytes)
    try:
        path = _unpack(source, scratch, max_bytes)
        start = _start_of(path)
        if options.format == "xlsx" or (options.format is None and start.startswith(b"PK\x03\x04")):
            return open_workbook(path, options.sheet, finder, max_bytes)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidInputError(f"it cannot be unpacked ({error}). Export or copy it again.") from error
    if options.format == "parquet" or (options.format is None and start.startswith(b"PAR1\x15")):
        return open_parquet(path, max_bytes)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidInputError("it is an old or password-protected workbook. Save it as .xlsx or CSV.")

    path, encoding = _as_utf8(path, options.encoding, scratch / "decoded")
    start = _start_of(path).removeprefix(codecs.BOM_UTF8).lstrip()
    stated = options.format or named_format(name)
    if b"\0" in start[:8]:
        raise InvalidInputError("it is not CSV, JSON, Parquet or xlsx. If it is text, pass --encoding.")
    looks_like_json = options.format is None and re.match(rb'\{\s*["}]|\[\s*([][{"]|\d+\s*,)', start)
    if looks_like_json or stated in ("json", "jsonl"):
        return open_documents(path, encoding)
    delimiter = options.delimiter or {"tsv": "\t", "dat": "::"}.get(options.format or "")
    return open_delimited(path, delimiter, encoding, finder)


def _require_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLargeError(f"it holds more than {max_bytes:,} bytes. Split it, or raise the limit.")


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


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
        _require_size(sum(member.file_size for member in archive.infolist()), max_bytes)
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
            _require_size(file.tell() + len(block), max_bytes)
            file.write(block)
    return target


def _as_utf8(path: Path, encoding: str | None, target: Path) -> tuple[Path, str]:
    """The text in UTF-8 with line feeds, and the encoding that it had."""
    if encoding is None:
        encoding = _detect_encoding(path)
        if encoding == "utf_8" and b"\r" not in _start_of(path).replace(b"\r\n", b"\n").partition(b"\n")[0]:
            return path, "utf-8"
    try:
        with path.open(encoding=encoding, newline="") as text, target.open("wb") as file:
            old_mac = text.readline(BLOCK).endswith("\r")
            text.seek(0)
            while block := text.read(BLOCK):
                file.write((block.replace("\r", "\n") if old_mac else block).encode())
    except (LookupError, ValueError) as error:
        raise InvalidInputError(
            f"it cannot be read as {encoding} text. Save it as UTF-8, or pass the right --encoding."
        ) from error
    return target, codecs.lookup(encoding).name


def _detect_encoding(path: Path) -> str:
    sample = _start_of(path)
    # UTF-16 and UTF-32 without a byte-order mark are valid UTF-8 too, but full of zeros.
    if b"\0" not in sample[:16]:
        decoder = codecs.getincrementaldecoder("utf_8")()
        held_utf8 = False
        with path.open("rb") as file:
            try:
                for block in _blocks(file):
                    held_utf8 |= not decoder.decode(block).isascii()
                decoder.decode(b"", final=True)
                return "utf_8"
            except UnicodeDecodeError as error:
                if held_utf8 or not error.object[: error.start].rpartition(b"\n")[0].isascii():
                    raise InvalidInputError(
                        f"it starts as UTF-8 but goes on in another encoding, after "
                        f"{error.object[max(error.start - 30, 0) : error.start].decode(errors='ignore')!r}. "
                        "Save it again as UTF-8, or pass --encoding."
                    ) from error
                lines = error.object.splitlines()
                sample = b"\n".join([line for line in lines[:-1] or lines if not line.isascii()] or lines)
    matches = from_bytes(sample, cp_isolation=list(CODE_PAGES), threshold=0.5)
    if (best := matches.best()) is None:
        raise InvalidInputError("it is not CSV, JSON, Parquet or xlsx. If it is text, pass --encoding.")
    fitting = {page for match in matches if match.chaos <= best.chaos for page in match.could_be_from_charset}
    return next((page for page in CODE_PAGES if page in fitting), best.encoding)
