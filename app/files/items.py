"""Checking rows of a catalogue."""

import html
import re
from functools import cached_property
from typing import Any

import orjson
import polars as pl
from pydantic import TypeAdapter, ValidationError

from app.files.names import plain
from app.files.reading import Reading
from app.files.rows import Rows, quoted
from app.records import Item

TEXT_FIELDS = ("title", "description", "url", "image_url")
CATEGORY_FIELDS = ("categories", "subcategory", "subsubcategory")
YES = frozenset(
    {"true", "yes", "y", "t", "1", "x", "ja", "wahr", "oui", "vrai", "si"}
    | {"instock", "available", "preorder", "backorder", "onbackorder"}
)
NO = frozenset({"false", "no", "n", "f", "0", "nein", "falsch", "non", "faux", "outofstock", "soldout"})
# Leading zeros and long rows of digits mark codes, which stay text.
PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]{0,10})(?:[.,][0-9]+)?$"
INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span|font|sub|sup)\b[^<>]*>", re.IGNORECASE)
OTHER_MARKUP = re.compile(r"<(script|style)\b[^<]*</\1>|</?[a-z!][^<>]*>", re.IGNORECASE)


class ItemChecker:
    """Gives the column `item`: each item as JSON. An empty cell leaves its field out."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.adapter = TypeAdapter(Item)
        self.attribute_fields = [field for field in reading.positions if field.startswith("attributes.")]

    def __call__(self, rows: Rows) -> pl.DataFrame:
        text = rows.frame
        frame = text.with_columns(
            self.reading.ids(rows, field) for field in ("item_id", "group_id") if field in text
        )
        rows.flag(frame["item_id"].is_null(), "item_id", "the item_id is empty")
        numbers = [field for field in ("price", "stock", *self._number_fields) if field in text]
        frame = frame.with_columns(self.reading.numbers.read(rows, field).alias(field) for field in numbers)
        items: list[str | None] = []
        causes: list[str | None] = []
        for row in frame.iter_rows(named=True):
            item, cause = None, None
            try:
                cells = {field: cell for field, cell in row.items() if cell is not None}
                # As text, since each of orjson's own buffers holds on to 4 KB.
                item = orjson.dumps(self.adapter.validate_python(self._build(cells))).decode()
            except ValidationError as error:
                first = error.errors()[0]
                cause = f"{'.'.join(map(str, first['loc'][:2]))[:80]} is not valid ({first['msg']})"
            except ValueError as error:
                cause = str(error)
            items.append(item)
            causes.append(cause)
        rows.flag_each(pl.Series(causes, dtype=pl.String))
        return rows.passed(pl.DataFrame({"item": pl.Series(items, dtype=pl.String)}))

    @cached_property
    def _column_kinds(self) -> dict[str, str]:
        """A further column holds numbers or truth values only if all its cells do."""
        kinds = {field: {"number", "truth"} for field in self.attribute_fields}
        if kinds:
            for texts in self.reading.distinct_texts(kinds):
                if not texts.str.contains(PLAIN_NUMBER).all():
                    kinds[texts.name].discard("number")
                if not texts.str.contains("(?i)^(?:true|false)$").all():
                    kinds[texts.name].discard("truth")
        return {field: min(possible, default="text") for field, possible in kinds.items()}

    @property
    def _number_fields(self) -> list[str]:
        return [field for field, kind in self._column_kinds.items() if kind == "number"]

    def _build(self, cells: dict[str, Any]) -> dict[str, Any]:
        item = {field: cells[field] for field in ("item_id", *TEXT_FIELDS, "group_id") if field in cells}
        if "description" in item and self.reading.layout.html_description:
            words = OTHER_MARKUP.sub(" ", INLINE_TAG.sub("", item["description"]))
            item["description"] = " ".join(html.unescape(words).split())
        if levels := [self._categories(cells[field], field) for field in CATEGORY_FIELDS if field in cells]:
            joined = [name for level in levels for name in level]
            item["categories"] = joined if len(levels) == 1 else list(dict.fromkeys(joined))
        if (attributes := self._attributes(cells)) or cells.get("attributes"):
            item["attributes"] = attributes
        if "stock" in cells:
            item["available"] = cells["stock"] > 0
        return item | {
            field: _truth(cells[field], field) for field in ("available", "ignored") if cells.get(field)
        }

    def _categories(self, text: str, field: str) -> list[str]:
        if text == "(no genres listed)":
            return []
        # One category's name may hold a comma; under a plural header, commas part several.
        is_plural = plain(self.reading.summary.columns.get(field, "")).endswith("s")
        return _as_list(text, r"[|>;]|(?<!\\)," if is_plural else r"[|>;]")

    def _attributes(self, cells: dict[str, Any]) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        if cells.get("attributes"):
            if not isinstance(stated := _as_json(cells["attributes"]), dict):
                raise ValueError(
                    f'the attributes {quoted(cells["attributes"])} are not like {{"brand": "Acme"}}'
                )
            attributes = stated if self.reading.layout.exact else _flatten(stated)
        for field in ("price", "stock", "brand", "tags", *self.attribute_fields):
            if (value := cells.get(field, "")) == "":
                continue
            name = field.removeprefix("attributes.")
            if isinstance(value, float):
                attributes[name] = int(value) if value.is_integer() and field != "price" else value
            elif self._column_kinds.get(field) == "truth":
                attributes[name] = value.lower() == "true"
            elif isinstance(nested := _as_json(value), dict):
                attributes |= _flatten(nested if field == "tags" else {name: nested})
            elif field == "tags":
                attributes[name] = _as_list(value, r"[|;]|(?<!\\),")
            else:
                attributes |= _flatten({name: value if nested is None else nested})
        return attributes


def _as_json(text: str) -> Any:
    """The list or object that the text spells, or None."""
    try:
        return orjson.loads(text) if text[:1] in "[{" else None
    except orjson.JSONDecodeError:
        return None


def _as_list(text: str, separators: str) -> list[str]:
    if isinstance(listed := _as_json(text), list):
        return [_as_text(entry) for entry in listed if entry is not None]
    if re.fullmatch(r"\['.*'\]", text):
        # A list as Python prints it, which is what pandas writes into a CSV file.
        return re.split(r"""['"], ['"]""", text[2:-2])
    parts = (part.strip().replace("\\,", ",") for part in re.split(separators, text))
    return list(dict.fromkeys(filter(None, parts)))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict) and len(prefix) < 256:
            flat |= _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            # A list of fractions is another system's embedding, of no use as labels.
            if not any(isinstance(entry, float) for entry in value):
                flat[prefix + key] = [_as_text(entry) for entry in value if entry is not None]
        elif value is not None:
            flat[prefix + key] = value
    return flat


def _truth(text: str, field: str) -> bool:
    word = plain(text)
    if text.startswith("-") or word not in YES | NO:
        raise ValueError(f"{field} is {quoted(text)}; write true or false")
    return word in YES
