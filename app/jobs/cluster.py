"""The parallel map on a Dask cluster, whose workers have the same release of nextpick installed."""

import io
import pickle
import pkgutil
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import xxhash
from numba.core.dispatcher import Dispatcher
from threadpoolctl import threadpool_limits

from app.errors import InvalidInputError, UnavailableError

CONNECT_SECONDS = 10
# How long a cluster may be without a worker.
PATIENCE_SECONDS = 60
MOST_ROUNDS = 4


class DaskMap:
    """Connected while its block lasts. `check` is called while it waits, and may raise to stop the work."""

    def __init__(self, address: str, check: Callable[[], None] = lambda: None) -> None:
        self._address, self._check = address, check
        self._client: Any = None
        self.width = 1
        # The last call's shared arguments, by digest: most calls are one of many with the same.
        self._scattered: dict[str, Any] = {}

    def __enter__(self) -> DaskMap:
        try:
            from distributed import Client
        except ImportError:
            raise InvalidInputError(
                "NEXTPICK_DASK_SCHEDULER is set, but Dask is missing. Install nextpick with its `dask` extra."
            ) from None
        try:
            self._client = Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
        except OSError, ValueError:
            raise UnavailableError(
                "No Dask scheduler answers at NEXTPICK_DASK_SCHEDULER. Start one, or unset it."
            ) from None
        try:
            self.width = self._await_threads()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._scattered.clear()
        self._client.close()

    def __call__[Result](
        self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any
    ) -> list[Result]:
        waiting = {place: _dumps((function, part)) for place, part in enumerate(parts)}
        parcels = [each if isinstance(each, Parcel) else Parcel.of(each) for each in shared]
        results: dict[int, Result] = {}
        # Dask runs a dead worker's tasks again by itself, but not if scattered data died with it.
        for _ in range(MOST_ROUNDS):
            try:
                self._attempt(waiting, parcels, results)
            except OSError:
                if self._client.status != "running":
                    break
            if not waiting:
                return [results[place] for place in sorted(results)]
            self._scattered.clear()
            self._await_threads()
        raise UnavailableError(
            "The Dask cluster kept losing this work. Check its scheduler, and its workers' memory."
        )

    def _attempt(self, waiting: dict[int, bytes], parcels: list[Parcel], results: dict[int, Any]) -> None:
        """Moves each part that the cluster finishes from `waiting` to `results`."""
        from distributed import KilledWorker, wait

        digests = [parcel.digest for parcel in parcels]
        self._scattered = {
            digest: self._scattered.get(digest) or self._scatter(parcel)
            for digest, parcel in dict(zip(digests, parcels, strict=True)).items()
        }
        shared = [self._scattered[digest] for digest in digests]
        tasks = {
            place: self._client.submit(_apply, self._placed(work), *shared, pure=False)
            for place, work in waiting.items()
        }
        while not all(task.done() for task in tasks.values()):
            self._check()
            try:
                wait(list(tasks.values()), timeout=0.5)
            except TimeoutError:
                self._await_threads()
            except Exception:  # Cancelled, with the data that it needed.
                time.sleep(0.01)
        for place, task in tasks.items():
            if task.status == "error" and not isinstance(error := task.exception(), KilledWorker):
                if isinstance(error, ImportError):
                    raise UnavailableError("Install this release of nextpick on every Dask worker.")
                raise error
            if task.status == "finished":
                try:
                    content = task.result(timeout=PATIENCE_SECONDS)
                except Exception:  # Lost since, with its worker.
                    continue
                results[place] = pickle.loads(content)
                del waiting[place]

    def _placed(self, work: bytes) -> Any:
        """Small work travels inside its task; the scheduler should not have to hold large work."""
        return Parcel(work) if len(work) < 1 << 20 else self._scatter(Parcel(work))

    def _scatter(self, parcel: Parcel) -> Any:
        return self._client.scatter([parcel], hash=False, timeout=PATIENCE_SECONDS)[0]

    def _await_threads(self) -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (threads := sum(self._client.nthreads().values())):
            self._check()
            if time.monotonic() > deadline:
                raise UnavailableError("The Dask cluster has no worker. Start one with `dask worker`.")
            time.sleep(0.1)
        return int(threads)


class Parcel:
    """An argument that Dask neither looks into nor unpacks, so that arrays arrive aligned and writable,
    as the kernels were compiled for. A worker opens it once. A caller may pack one for many calls."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(_dumps(value))

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.content,)

    def __sizeof__(self) -> int:
        return 2 * len(self.content)

    @cached_property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.content)

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.content)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A kernel goes by name. Numba would send its code, which every worker would have to compile."""
        if isinstance(value, Dispatcher) and "<locals>" not in value.py_func.__qualname__:
            return pkgutil.resolve_name, (f"{value.py_func.__module__}:{value.py_func.__qualname__}",)
        return NotImplemented


def _dumps(value: Any) -> bytes:
    _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def _apply(work: Parcel, *shared: Parcel) -> bytes:
    function, part = work.value
    values = [parcel.value for parcel in shared]
    # As in a local job, and for good: it also makes the sums round alike.
    threadpool_limits(1, "blas")
    return _dumps(function(part, *values))
