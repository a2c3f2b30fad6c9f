"""Templates, and how they write numbers, times and links. Every value is escaped."""

import json
import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import xxhash
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from app.console import charts

STATIC = Path(__file__).with_name("static")
# In every address of a static file, so that a browser never pairs new pages with old styles.
_EDITION = xxhash.xxh32_hexdigest(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir())))
_UNITS = (("year", 365 * 86_400), ("month", 30 * 86_400), ("day", 86_400), ("hour", 3600), ("minute", 60))


def link(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"/console{path}?{given}" if given else f"/console{path}"


def figure(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.2f}".rstrip("0").rstrip(".") if abs(value) >= 10 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(figure, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {figure(part)}" for name, part in value.items())
    return f"{value:,}" if isinstance(value, int) else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float | None, digits: int = 0, signed: bool = False) -> str:
    return "–" if share is None else f"{share:{'+' if signed else ''},.{digits}%}".replace("-", "−")


def day(moment: str | date | None) -> str:
    if moment is None:
        return "undated"
    when = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{when.day} {when:%b %Y}"


def ago(moment: str | None) -> Markup:
    if moment is None:
        return Markup("–")
    when = datetime.fromisoformat(moment)
    seconds = int((datetime.now(UTC) - when).total_seconds())
    told = next((f"{counted(seconds // size, unit)} ago" for unit, size in _UNITS if seconds >= size), None)
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment, f"{day(when)}, {when:%H:%M} UTC", told or "just now"
    )


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def milliseconds(ms: float) -> str:
    return f"{ms:.1f} ms" if ms < 10 else f"{ms:,.0f} ms"


def prose(text: str) -> Markup:
    """The service's own descriptions, in which `this` is code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def words(name: str) -> str:
    spaced = name.replace("_", " ")
    return spaced[:1].upper() + spaced[1:]


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    show.__name__: show
    for show in (figure, counted, percent, day, ago, duration, milliseconds, prose, words, pretty)
}
_TEMPLATES.globals |= {
    "link": link,
    "static": lambda name: link(f"/static/{name}", edition=_EDITION),
    "Axis": charts.Axis,
}


def render(template: str, /, **facts: Any) -> str:
    return _TEMPLATES.get_template(template).render(facts)
