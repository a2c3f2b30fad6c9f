"""Making the next part of a file ready while the last is being used."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def one_ahead[Part](parts: Iterator[Part]) -> Iterator[Part]:
    """The same parts, and any error at its own place. Polars and the databases work without the GIL."""
    with ThreadPoolExecutor(1, "read-ahead") as thread:
        coming = thread.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = thread.submit(next, parts, None)
            yield part
