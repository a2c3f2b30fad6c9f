"""Many rows in few statements: the only queries that differ between the two databases."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Select, Table, cast, func, literal, select, tuple_
from sqlalchemy.dialects.postgresql import ARRAY

Columns = Mapping[str, Sequence[Any]]

# SQLite takes many rows a statement twice as fast as one at a time, and each statement waits for the GIL once.
# Long statements come only in powers of two, so that few have to be prepared and kept.
ANY_ROWS_UNDER, MOST_ROWS_PER_STATEMENT = 64, 1024
# Thousands of rows alive at once would set off the garbage collector, which costs more than reading them.
ROWS_AT_ONCE = 250


def insert_new(connection: Connection, table: Table, columns: Columns) -> int:
    """Inserts, in order, the rows whose keys are not taken, and returns how many those were."""
    names, width = tuple(columns), len(columns)
    if connection.dialect.name == "postgresql":
        arrays = ", ".join(f"%b::{table.c[name].type.compile(connection.dialect)}[]" for name in names)
        statement = _insert(table.name, names, f"SELECT * FROM unnest({arrays})")
        return connection.exec_driver_sql(statement, tuple(map(list, columns.values()))).rowcount
    count = len(columns[names[0]])
    cells: list[Any] = [None] * (count * width)
    for position, column in enumerate(columns.values()):
        cells[position::width] = column
    done = inserted = 0
    while left := count - done:
        rows = left if left < ANY_ROWS_UNDER else min(1 << left.bit_length() - 1, MOST_ROWS_PER_STATEMENT)
        values = tuple(cells[done * width : (done + rows) * width])
        inserted += connection.exec_driver_sql(_values(table.name, names, rows), values).rowcount
        done += rows
    return inserted


def read_columns(connection: Connection, query: Select[Any], size: int = 20_000) -> Iterator[Columns]:
    """The query's columns by name, about `size` rows at a time."""
    result = connection.execute(query, execution_options={"yield_per": ROWS_AT_ONCE})
    names, parts = list(map(str, result.keys())), result.partitions()
    while True:
        columns: list[list[Any]] = [[] for _ in names]
        for rows in islice(parts, -(-size // ROWS_AT_ONCE)):
            for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
                column += cells
        if not columns[0]:
            return
        yield dict(zip(names, columns, strict=True))


def among(connection: Connection, table: Table, keys: Columns) -> ColumnElement[bool]:
    """A condition that holds for the rows with these keys, however many they are."""
    columns = [table.c[name] for name in keys]
    if connection.dialect.name == "postgresql":
        arrays = [literal(list(keys[column.name]), ARRAY(column.type)) for column in columns]
        return tuple_(*columns).in_(select(*map(func.unnest, arrays)))
    rows = func.json_each(orjson.dumps(list(zip(*keys.values(), strict=True))).decode()).table_valued("value")
    # Without the casts SQLite uses the index for the first column only.
    fields = [cast(func.json_extract(rows.c.value, f"$[{at}]"), c.type) for at, c in enumerate(columns)]
    return tuple_(*columns).in_(select(*fields))


def _insert(table: str, names: tuple[str, ...], source: str) -> str:
    return f"INSERT INTO {table} ({', '.join(names)}) {source} ON CONFLICT DO NOTHING"


@lru_cache(maxsize=512)
def _values(table: str, names: tuple[str, ...], count: int) -> str:
    row = f"({','.join('?' * len(names))})"
    return _insert(table, names, "VALUES " + ",".join([row] * count))
