"""Whole tables as columns of JSON values, which mean the same in either database."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import (
    JSON,
    Connection,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    cast,
    func,
    select,
    update,
)

from app.storage import tables
from app.storage.bulk import insert_new, read_columns

Chunk = dict[str, Any]


def dump(connection: Connection) -> Iterator[tuple[str, Iterator[Chunk]]]:
    """Every table but the change log, which repeats the others and may name erased customers."""
    for table in tables.metadata.sorted_tables:
        if table is not tables.changes:
            yield str(table.name), _chunks(connection, table)


def length(chunk: Chunk) -> int:
    return len(next(iter(chunk.values())))


def load(connection: Connection, name: str, chunks: Iterable[Chunk]) -> int:
    """Fills a table as the database has it now, which may be as an earlier release had it."""
    table, count = Table(name, MetaData(), autoload_with=connection), 0
    connection.execute(table.delete())  # Migrations put in the first rows of a new shop.
    for chunk in chunks:
        columns = {}
        for key, cells in chunk.items():
            if isinstance(table.c[key].type, LargeBinary):
                cells = [None if cell is None else base64.b64decode(cell) for cell in cells]
            columns[key] = cells
        count += insert_new(connection, table, columns)
    if connection.dialect.name == "postgresql":
        for serial in (column for column in table.primary_key if isinstance(column.type, Integer)):
            sequence = func.pg_get_serial_sequence(name, serial.name)
            connection.execute(select(func.setval(sequence, func.greatest(func.max(serial), 1))))
    return count


def adopt(connection: Connection, identity: str, artefacts: Mapping[str, str]) -> None:
    """Makes the loaded rows a shop of their own, whose versions have these new artefacts for the old."""
    connection.execute(update(tables.shop).values(identity=identity, snapshot=None, snapshot_revision=0))
    for old, new in artefacts.items():
        connection.execute(
            update(tables.versions).where(tables.versions.c.artefact == old).values(artefact=new)
        )


def _chunks(connection: Connection, table: Table) -> Iterator[Chunk]:
    # As text, JSON keeps its exact spelling, and null stays apart from NULL.
    query = select(*(cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c))
    for columns in read_columns(connection, query):
        chunk: Chunk = {}
        for column, cells in zip(table.c, columns.values(), strict=True):
            if isinstance(column.type, LargeBinary):
                cells = tuple(None if cell is None else base64.b64encode(cell).decode() for cell in cells)
            if cells.count(None) < len(cells):
                chunk[str(column.name)] = cells
        yield chunk
