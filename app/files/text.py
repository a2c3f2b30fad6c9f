"""Files of text, in the encodings that spreadsheets save."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chardet

from app.errors import InvalidInputError

BLOCK = 1 << 16
# Only one code page: among several, a few accented letters fit the wrong one as well as the right one.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @contextmanager
    def open(self, *, newline: str | None = "") -> Iterator[io.TextIOWrapper]:
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self.path.open(encoding=codec, newline=newline) as file:
                yield file
        except UnicodeError as error:
            raise _undecodable(self.encoding) from error

    def start(self, length: int) -> str:
        with self.open() as file:
            return file.read(length)


def share_read(file: io.TextIOWrapper) -> float:
    descriptor = file.fileno()
    return os.lseek(descriptor, 0, os.SEEK_CUR) / os.fstat(descriptor).st_size


def text_file(path: Path, encoding: str | None) -> TextFile:
    encoding = encoding or chardet.detect(_sample(path), include_encodings=ENCODINGS)["encoding"] or ""
    try:
        # Unlike a look-up by name, this refuses codecs that are not for text, such as zlib.
        io.TextIOWrapper(io.BytesIO(), encoding).close()
    except (LookupError, ValueError) as error:
        raise _undecodable(encoding) from error
    return TextFile(path, codecs.lookup(encoding).name.removesuffix("-sig"))


def _sample(path: Path) -> bytes:
    """Ends with the first line beyond ASCII, so a file that mixes encodings fails and is not misread."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, BLOCK), b"")
        block = next((block + file.read(4) for block in blocks if not block.isascii() or b"\0" in block), b"")
    return bytes(re.findall(rb"^[\0-\x7f]*.*\n?", block)[0])


def _undecodable(encoding: str) -> InvalidInputError:
    return InvalidInputError(
        f"it cannot be read as {encoding} text, and is not Parquet or xlsx. "
        "Save it as CSV in UTF-8, or pass the right --encoding."
    )
