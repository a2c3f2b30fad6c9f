"""What can be told of a file without opening it."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import Final

from app.files.options import FileFormat

ENDINGS: Final[Mapping[str, FileFormat]] = MappingProxyType(
    {
        ".csv": "csv",
        ".tsv": "tsv",
        ".tab": "tsv",
        ".dat": "dat",
        ".json": "json",
        ".jsonl": "jsonl",
        ".ndjson": "jsonl",
        ".parquet": "parquet",
        ".pq": "parquet",
        ".xlsx": "xlsx",
    }
)


def named_format(name: str) -> FileFormat | None:
    return ENDINGS.get(PurePath(name.lower().removesuffix(".gz")).suffix)


def file_stamp(path: Path) -> str:
    """Changes when the file does."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"
