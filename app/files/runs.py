"""Rows on disk, read back in order of time: a merge sort that never holds more than a part of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.errors import InvalidInputError
from app.files.rows import quoted

# About how many rows are merged at a time, and how many of them one sampled time stands for.
MERGED_ROWS = 500_000
SAMPLE_STEP = 1000
# About how many hashes are held at a time while looking for repeated rows.
HASHES_HELD = 8_000_000
SIEVE_SHIFT = 44
CONTENT = ("user_id", "item_id", "type", "time", "value", "price", "basket_id", "event_id")


def _path(folder: Path, run: int, part: str) -> Path:
    return folder / f"run-{run}.{part}"


def _sorted(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Polars can be several times as quick at this as NumPy."""
    return pl.Series(hashes).sort().to_numpy()


@dataclass
class RunWriter:
    """Each chunk of events is sorted and becomes a run. Rows without a `time` column keep their order."""

    folder: Path
    default_type: str
    lengths: list[int] = field(default_factory=list)
    timed: bool = False

    def add(self, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        run = len(self.lengths)
        self.lengths.append(frame.height)
        self.timed = "time" in frame
        if self.timed:
            if not frame["time"].is_sorted():
                frame = frame[np.argsort(frame["time"].to_numpy(), kind="stable")]
            hashes = self._hash_content(frame)
            np.save(self._array(run, "time"), frame["time"].to_numpy())
            np.save(self._array(run, "hash"), hashes)
            np.save(self._array(run, "sorted"), _sorted(hashes))
            if "event_id" in frame and frame["event_id"].null_count() < frame.height:
                named = frame.select("event_id", id=frame["event_id"].hash(), content=hashes)
                named.drop_nulls().write_ipc(_path(self.folder, run, "named"))
        frame.write_ipc(_path(self.folder, run, "arrow"), record_batch_size=16_384)

    def finish(self) -> list[list[int]]:
        """The cuts: the rows of each run between one cut and the next are merged together."""
        if not self.timed:
            runs = range(len(self.lengths))
            return [[self.lengths[run] * (run < done) for run in runs] for done in range(len(runs) + 1)]
        self._require_one_content_an_id()
        self._count_occurrences()
        cuts = self._cut_by_time()
        for run in range(len(self.lengths)):
            for part in ("time", "hash", "sorted"):
                self._array(run, part).unlink()
        return cuts

    def _array(self, run: int, part: str) -> Path:
        return _path(self.folder, run, f"{part}.npy")

    def _hash_content(self, frame: pl.DataFrame) -> NDArray[np.uint64]:
        """Rows are compared by a 64-bit hash: a collision only gives a row a higher occurrence."""
        hashes = np.zeros(frame.height, np.uint64)
        for seed, name in enumerate(CONTENT):
            if name in frame:
                hashes += frame[name].hash(seed).to_numpy()
            elif name == "type":
                hashes += pl.Series([self.default_type]).hash(seed).to_numpy()
            hashes ^= hashes >> np.uint64(29)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
        return hashes

    def _require_one_content_an_id(self) -> None:
        """The database would refuse the second row, when the first is already stored."""
        paths = sorted(self.folder.glob("*.named"))
        shares = sum(self.lengths) // HASHES_HELD + 1
        for share in range(shares if paths else 0):
            named = pl.scan_ipc(paths, glob=False).filter(pl.col("id") % shares == share)
            ids = named.select("id").collect().to_series().sort().to_numpy()
            repeated = pl.Series(ids[1:][ids[1:] == ids[:-1]]).unique().implode()
            contents = named.filter(pl.col("id").is_in(repeated)).select("event_id", "content").unique()
            if clashing := contents.filter(pl.col("event_id").is_duplicated()).head(1).collect().rows():
                raise InvalidInputError(
                    f"the event_id {quoted(clashing[0][0])} is on rows that differ. "
                    "Give each event its own id, or pass --column event_id= to leave the ids unread.",
                    field="event_id",
                )
        for path in paths:
            path.unlink()

    def _repeated_hashes(self) -> NDArray[np.uint64]:
        shares = sum(self.lengths) // HASHES_HELD + 1
        bounds = np.array([share * (2**64 // shares) for share in range(1, shares)], np.uint64)
        repeated = []
        for share in range(shares):
            held = []
            for run in range(len(self.lengths)):
                hashes = np.load(self._array(run, "sorted"), mmap_mode="r")
                hashes = np.split(hashes, np.searchsorted(hashes, bounds))[share]
                # Two of a kind are proof enough, and a file of one repeated row must not fill the memory.
                held += [np.array(hashes[:2]), hashes[2:][hashes[2:] != hashes[:-2]]]
            ordered = _sorted(np.concatenate(held))
            repeated.append(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
        return np.concatenate(repeated)

    def _count_occurrences(self) -> None:
        repeated = self._repeated_hashes()
        if not len(repeated):
            return
        seen = np.zeros(len(repeated), np.int32)
        # A sieve on the hashes' first bits spares most rows the search.
        suspect = np.zeros(1 << (64 - SIEVE_SHIFT), np.bool_)
        suspect[repeated >> SIEVE_SHIFT] = True
        for run, length in enumerate(self.lengths):
            hashes = np.load(self._array(run, "hash"))
            rows = np.flatnonzero(suspect[hashes >> SIEVE_SHIFT])
            rows = rows[np.argsort(hashes[rows], kind="stable")]
            places = np.minimum(np.searchsorted(repeated, hashes[rows]), len(repeated) - 1)
            found = repeated[places] == hashes[rows]
            rows = rows[found]
            contents, starts, counts = np.unique(places[found], return_index=True, return_counts=True)
            occurrences = np.zeros(length, np.int32)
            occurrences[rows] = np.arange(len(rows)) + np.repeat(seen[contents] - starts, counts)
            seen[contents] += counts
            np.save(self._array(run, "occurrence"), occurrences)

    def _cut_by_time(self) -> list[list[int]]:
        runs = range(len(self.lengths))
        samples = sorted(
            (time, run, number * SAMPLE_STEP)
            for run in runs
            for number, time in enumerate(np.load(self._array(run, "time"))[::SAMPLE_STEP].tolist())
        )
        step = MERGED_ROWS // SAMPLE_STEP
        cuts = [[0] * len(runs) for _ in samples[::step]]
        for run in runs:
            times = np.load(self._array(run, "time"), mmap_mode="r")
            for cut, (time, owner, row) in zip(cuts, samples[::step], strict=True):
                # Equal times go by run, which is file order.
                cut[run] = (
                    row if run == owner else int(times.searchsorted(time, "right" if run < owner else "left"))
                )
        return [*cuts, self.lengths]


def read_runs(folder: Path, cuts: list[list[int]], start_row: int, size: int) -> Iterator[pl.DataFrame]:
    """Frames of `size` rows from `start_row` on; the last may be shorter."""
    rest = pl.DataFrame()
    for starts, ends in pairwise(cuts):
        if sum(ends) <= start_row:
            continue
        spans = enumerate(zip(starts, ends, strict=True))
        merged = pl.concat([_read_span(folder, run, a, b) for run, (a, b) in spans if b > a], how="diagonal")
        if "time" in merged and not merged["time"].is_sorted():
            merged = merged[np.argsort(merged["time"].to_numpy(), kind="stable")]
        if "time" in merged:
            merged = _with_codes(merged, sum(starts))
        merged = merged.slice(max(start_row - sum(starts), 0))
        if rest.height:
            merged = pl.concat([rest, merged], how="diagonal")
        whole = merged.height - merged.height % size
        yield from merged.head(whole).iter_slices(size)
        rest = merged.slice(whole)
    if rest.height:
        yield rest


def _with_codes(merged: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """An id's code is the number of the first of these rows that has it."""
    first = pl.col("row").first()
    return merged.with_columns(row=np.arange(first_row, first_row + merged.height)).with_columns(
        user_code=first.over("user_id") if "user_id" in merged else first, item_code=first.over("item_id")
    )


def _read_span(folder: Path, run: int, start: int, end: int) -> pl.DataFrame:
    frame = pl.scan_ipc(_path(folder, run, "arrow"), glob=False).slice(start, end - start).collect()
    if (path := _path(folder, run, "occurrence.npy")).exists():
        occurrences = np.array(np.load(path, mmap_mode="r")[start:end])
        if "event_id" in frame:
            occurrences[frame["event_id"].is_not_null().to_numpy()] = 0
        frame = frame.with_columns(occurrence=occurrences)
    return frame
