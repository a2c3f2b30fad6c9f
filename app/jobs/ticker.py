"""Repeating a chore in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.errors import UnavailableError

log = logging.getLogger(__name__)

PAUSE_AFTER_FAULT = 0.5


@contextmanager
def ticking(chore: Callable[[], object], seconds: float, name: str) -> Iterator[None]:
    """Runs the chore every so often while the block lasts. A fault is logged once, and the chore goes on."""
    stopped = threading.Event()

    def repeat() -> None:
        fault = None
        while not stopped.wait(max(seconds, PAUSE_AFTER_FAULT) if fault else seconds):
            try:
                chore()
                if fault:
                    log.info("%s: working again.", name)
                fault = None
            except Exception as error:
                if type(error) is not fault:
                    is_outage = isinstance(error, UnavailableError)
                    log.error("%s: %s", name, str(error) if is_outage else error, exc_info=not is_outage)
                fault = type(error)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
