"""How every process logs: one line a record, with nothing in it that a caller sent.

An exception's message may quote a customer's id or a card number, so only its type and frames are written.
"""

import logging
import logging.config
import sys
import threading
import traceback
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")
# Hiding anything shorter would garble every line, and show the secret by its gaps.
SHORTEST_HIDDEN = 4


class Formatter(logging.Formatter):
    """A record's `facts`, given in `extra`, become fields of its line."""

    def __init__(self, as_json: bool, hidden: Sequence[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._hidden = sorted(
            (text for text in hidden if len(text) >= SHORTEST_HIDDEN), key=len, reverse=True
        )

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": self._message(record),
        }
        facts = {"request_id": request_id.get().decode()} if request_id.get() else {}
        facts |= getattr(record, "facts", {})
        trace = _trace(record.exc_info[1]) if record.exc_info and record.exc_info[1] else []
        if self._as_json:
            source = {"logger": record.name, "process": record.process}
            return orjson.dumps(head | facts | source | ({"exception": trace} if trace else {})).decode()
        line = " ".join([*head.values(), *(f"{name}={value}" for name, value in facts.items())])
        return "\n  ".join([line, *trace])

    def _message(self, record: logging.LogRecord) -> str:
        text = _named(record.msg) if isinstance(record.msg, BaseException) else str(record.msg)
        if arguments := record.args:
            if isinstance(arguments, tuple):
                arguments = tuple(
                    _named(each) if isinstance(each, BaseException) else each for each in arguments
                )
            text %= arguments
        for secret in self._hidden:
            text = text.replace(secret, "***")
        # After its first line asyncio prints tasks and futures, with their exceptions' messages.
        return text.strip().partition("\n")[0]


def configure(*, as_json: bool, hidden: Sequence[str]) -> dict[str, Any]:
    """Sets this process up, and returns the same set-up for uvicorn to give to its workers."""
    config = {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": f"{__name__}.Formatter", "as_json": as_json, "hidden": list(hidden)}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "app": {"level": "INFO"},
            "uvicorn": {"level": "INFO"},
            # It prints query strings. Unless it is named, configuring its parent would switch it on again.
            "uvicorn.access": {"level": "CRITICAL", "propagate": False},
        },
    }
    logging.config.dictConfig(config)
    logging.captureWarnings(True)
    sys.excepthook = lambda _type, error, _frames: _log_uncaught(error)
    threading.excepthook = lambda caught: _log_uncaught(caught.exc_value)
    return config


def _log_uncaught(error: BaseException | None) -> None:
    logging.getLogger(__name__).critical("Ended by an unexpected %s.", error, exc_info=error)


def _named(error: BaseException) -> str:
    name = type(error).__name__
    return f"{name} ({error.strerror})" if isinstance(error, OSError) and error.strerror else name


def _trace(error: BaseException | None) -> list[str]:
    """The exception and then its causes, each with its frames, innermost last."""
    lines, seen = [], set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        lines.append(_named(error))
        for frame, number in traceback.walk_tb(error.__traceback__):
            lines.append(f"  {frame.f_code.co_filename}:{number} in {frame.f_code.co_name}")
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return lines
