"""Finding a table's header, and which column holds which field."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import InvalidInputError
from app.files.layouts import Layout, layout_of, system_layout
from app.files.names import REQUIRED, TYPE_SYNONYMS, USUAL_COLUMNS, plain
from app.files.options import ImportOptions
from app.files.table import MOST_COLUMNS, Table
from app.records import RecordKind

NUMBER = re.compile(r"[-+]?\d[\d.,\s]*([eE][-+]?\d+)?")
TIME = re.compile(r"\d{8,}(\.\d+)?|.*\d:\d\d.*|\d{1,4}[-./ ]+\w+[-./ ]+\d{2,4}|\w+\.? \d\d?, \d{4}")
# A unit or a remark after a name, as in "Price (EUR)".
REMARK = re.compile(r"\s*[(\[].*[)\]]\s*$")


class Place(NamedTuple):
    headers: list[str]
    first_row: int
    unnamed_rows: list[list[str]] | None = None


@dataclass(frozen=True)
class HeaderFinder:
    kind: RecordKind
    options: ImportOptions
    event_types: Collection[str]

    def known_names(self, cells: Sequence[str]) -> int:
        return len(self._by_name(cells, layout_of(cells, self.kind))) if len(cells) <= MOST_COLUMNS else 0

    def is_complete(self, cells: Sequence[str]) -> bool:
        layout = layout_of(cells, self.kind)
        return not self._missing(self._by_name(cells, layout), layout)

    def find(self, rows: list[list[str]]) -> Place:
        """Looks past the titles and notes above a table. `rows` are the first that are not empty."""
        if max(map(len, rows), default=0) > MOST_COLUMNS:
            raise InvalidInputError(f"it has over {MOST_COLUMNS} columns. Write one record a line.")
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        if not any(filled):
            raise InvalidInputError("it holds no table. Check that the export has finished.")
        least = min(2, max(filled))
        top = next(n for n, count in enumerate(filled) if count >= least)
        top = next((n for n in range(top, len(rows)) if filled[n] >= least and not _is_note(rows, n)), top)
        if self.options.header is not False:
            known = [self.known_names(row) for row in rows]
            complete = [
                n for n, row in enumerate(rows) if self.is_complete(row) and (known[n] > 1 or n <= top)
            ]
            at = max(complete, key=lambda n: known[n], default=None)
            if at is None and max(known) > 1:
                at = known.index(max(known))
            if at is None and (self.options.header or self._looks_like_header(rows[top:], known[top])):
                at = top
            if at is not None:
                return Place([cell.strip() for cell in rows[at]], at + 1)
        width = Counter(map(len, rows[top:])).most_common(1)[0][0]
        body = [([cell.strip() for cell in row] + [""] * width)[:width] for row in rows[top:]]
        return Place([f"column {n + 1}" for n in range(width)], top, body)

    def map_columns(self, table: Table) -> tuple[Layout, dict[str, int]]:
        """The layout, and the position of each field's column."""
        if self.kind == "items" and (orders := system_layout(table.headers, "events")):
            # Its other columns would become attributes, and show customers' addresses in every list.
            raise InvalidInputError(f"it holds {orders.name}, not a catalogue. Import it as events.")
        layout = layout_of(table.headers, self.kind)
        fields = {*layout.columns, *USUAL_COLUMNS[self.kind]}
        chosen = {}
        for field, name in self.options.columns.items():
            if field not in fields:
                known = ", ".join(USUAL_COLUMNS[self.kind])
                raise InvalidInputError(f'{self.kind} have no field "{field}". --column takes: {known}.')
            if name:
                if (position := _position(name, table.headers, numbered=True)) is None:
                    raise InvalidInputError(f'it has no column "{name}". {_listing(table)}', field=field)
                chosen[field] = position
        if table.unnamed_rows is None:
            found = self._by_name(table.headers, layout, chosen)
        else:
            found = self._by_content(table.unnamed_rows, chosen)
        if table.headers and (missing := self._missing(found, layout)):
            column = "NAME" if table.unnamed_rows is None else "NUMBER"
            cure = " ".join(f"--column {field}={column}" for field in missing)
            raise InvalidInputError(
                f"no column is known to hold {' or '.join(missing)}. {_listing(table)} "
                f"Pass {cure}, or check that the file holds {self.kind}.",
                field=missing[0],
            )
        return layout, found

    def _missing(self, found: Collection[str], layout: Layout) -> list[str]:
        present = {*found, *(field for field, others in layout.stand_ins.items() if set(others) & set(found))}
        return [choices[0] for choices in REQUIRED[self.kind] if present.isdisjoint(choices)]

    def _by_name(
        self, headers: Sequence[str], layout: Layout, chosen: dict[str, int] | None = None
    ) -> dict[str, int]:
        found = dict(chosen or {})
        for field, name in self.options.columns.items():
            if name and (position := _position(name, headers, numbered=False)) is not None:
                found.setdefault(field, position)
        spelled = {plain(REMARK.sub("", header[:200])): n for n, header in reversed(list(enumerate(headers)))}
        spelled |= {plain(header): n for n, header in reversed(list(enumerate(headers)))}
        for field, spellings in layout.columns.items():
            free = [spelled[s] for s in spellings if s in spelled and spelled[s] not in found.values()]
            if free and field not in self.options.columns:
                found[field] = free[0]
        if chosen is not None and "timestamp" in layout.columns.keys() - found - self.options.columns.keys():
            dated = {
                n for name, n in spelled.items() if re.search("^(date|time)|(date|time|utc|datum)$", name)
            }
            if len(dated := dated - set(found.values())) == 1 and "birth" not in plain(headers[min(dated)]):
                found["timestamp"] = dated.pop()
        return found

    def _by_content(self, rows: list[list[str]], chosen: dict[str, int]) -> dict[str, int]:
        """The usual order is user, item, rating, time; a time or a type is known wherever it stands."""
        columns = [[cell for cell in column if cell] for column in zip(*rows, strict=True)]
        free = [n for n, column in enumerate(columns) if column and n not in chosen.values()]
        types = {word for words in TYPE_SYNONYMS.values() for word in words} | set(
            map(plain, self.event_types)
        )
        found = dict(chosen)

        def take(field: str, candidates: list[int]) -> None:
            if candidates and field not in self.options.columns:
                found[field] = candidates[0]
                free.remove(candidates[0])

        if self.kind == "items":
            take("item_id", free)
            take("title", free)
            take("categories", [n for n in free[:1] if not _holds_times(columns[n])])
            return found
        if self.kind == "events":
            take("type", [n for n in free if _mostly([plain(cell) in types for cell in columns[n]])])
        take("user_id", free)
        take("item_id", free)
        take("timestamp", [n for n in free if _holds_times(columns[n])])
        numbers = [n for n in free if _mostly([NUMBER.fullmatch(cell) for cell in columns[n]])]
        take("rating" if self.kind == "ratings" else "value", numbers)
        if "timestamp" not in found and free == [3]:
            take("timestamp", free)
        if len(free) > 2 and not chosen:
            raise InvalidInputError(
                f"it has {len(columns)} columns and no known header. Write one record a line, and add a "
                "header or pass --column user_id=1 --column item_id=2 and so on."
            )
        return found

    def _looks_like_header(self, rows: list[list[str]], known: int) -> bool:
        """Words above a column of numbers or times are names, even if unknown ones."""
        if any(NUMBER.fullmatch(cell.strip()) or TIME.fullmatch(cell[:80]) for cell in rows[0]):
            return False
        return known > 0 or any(
            name.strip()
            and not re.search(r"\d", name)
            and _mostly([re.search(r"\d", row[n]) for row in rows[1:] if n < len(row) and row[n]])
            for n, name in enumerate(rows[0])
        )


def _is_note(rows: list[list[str]], at: int) -> bool:
    """A comment, or a label with its value, above a wider table."""
    first = rows[at][0].strip()
    return (
        first.startswith("# ")
        or first.endswith(":")
        or (at < 5 and len(rows[at]) < min(map(len, rows[-2:])) - 1)
    )


def _holds_times(cells: Sequence[str]) -> bool:
    return _mostly([TIME.fullmatch(cell[:80]) for cell in cells])


def _mostly(findings: Sequence[object]) -> bool:
    return sum(map(bool, findings)) > len(findings) / 2


def _position(name: str, headers: Sequence[str], *, numbered: bool) -> int | None:
    if name in headers:
        return headers.index(name)
    if name.isdecimal() and len(name) < 5:
        return int(name) - 1 if numbered and 0 < int(name) <= len(headers) else None
    return next((n for n, header in enumerate(headers) if plain(header) == plain(name) != ""), None)


def _listing(table: Table) -> str:
    shown = ", ".join(header[:40] for header in table.headers[:30] if header)
    return f"Its columns are: {shown}{', ...' if len(table.headers) > 30 else ''}."
