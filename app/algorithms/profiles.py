"""TF-IDF item profiles that follow the catalogue: an item created or edited after the fit has one at once."""

from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from app.algorithms.context import Context
from app.algorithms.contract import Live, Params
from app.algorithms.data import Dataset, Matrix
from app.algorithms.kernel import Doubles, Floats, Ints, Longs, Mask, kernel
from app.algorithms.reasons import Reason
from app.algorithms.spans import places_in
from app.algorithms.terms import Passage, TermCounts, count_terms, passages_of, term_labels

BLOCK_ITEMS = 2048
# By default this many characters of description are shared out among the catalogue's items.
DESCRIPTION_BUDGET, LONGEST_DESCRIPTION = 60_000_000, 2000
# A cell is held by item and by term; a block's keys are held until the blocks are joined.
BYTES_PER_CELL, BYTES_PER_KEY = 20, 28
# Microseconds: to read one changed item, to pass over one cell, and to set up either.
READING_EFFORT, CELL_EFFORT, FIXED_EFFORT = 60.0, 0.002, 100.0


class ProfileParams(Params):
    ngrams: int = Field(2, ge=1, le=4, description="The longest run of a title's words that is a term.")
    description_length: int | None = Field(
        None,
        ge=0,
        le=20_000,
        description="Characters read of each description. By default 2,000, and fewer past 30,000 items.",
    )


class Edits(NamedTuple):
    """The profiles that differ from the fitted ones. Row r, of items[r], has the cells starts[r] to ends[r].

    Successive values share their cells and only ever write past `used`, so readers need no lock.
    """

    revision: int
    term_count: int
    items: Ints
    starts: Ints
    ends: Ints
    columns: Ints
    weights: Floats
    used: int

    def with_rows(self, items: Ints, rows: Matrix) -> Edits:
        kept = ~np.isin(self.items, items)
        starts, ends = self.starts[kept], self.ends[kept]
        columns, weights, used = self.columns, self.weights, self.used
        if used + rows.nnz > len(columns):
            cells, offsets = _cells(starts, ends)
            used, starts, ends = len(cells), offsets[:-1], offsets[1:]
            room = (0, used + 2 * rows.nnz)
            columns, weights = np.pad(columns[cells], room), np.pad(weights[cells], room)
        columns[used : used + rows.nnz], weights[used : used + rows.nnz] = rows.indices, rows.data
        items = np.concatenate((self.items[kept], items), dtype=np.int32)
        order = np.argsort(items, kind="stable")
        return self._replace(
            items=items[order],
            starts=np.concatenate((starts, rows.indptr[:-1] + used), dtype=np.int32)[order],
            ends=np.concatenate((ends, rows.indptr[1:] + used), dtype=np.int32)[order],
            columns=columns,
            weights=weights,
            used=used + rows.nnz,
        )


class Blend(NamedTuple):
    """A weighted sum of profiles, with one entry for every term."""

    terms: Floats
    length: float


@dataclass(eq=False, kw_only=True)
class Profiles:
    """weight = count / the count of the item's most frequent term · log₂(N / df), scaled to unit length."""

    ngrams: int
    description_length: int
    # Whether a profile is instead the set of its terms, each with weight 1.
    binary: bool
    revision: int
    documents: int
    keys: Longs
    idf: Floats
    # items × terms as of the fit, and its transpose.
    by_item: Matrix
    by_term: Matrix

    _edits: Edits = field(init=False)
    _new_columns: dict[int, int] = field(init=False, default_factory=dict)
    _lock: Lock = field(init=False, default_factory=Lock)

    def __post_init__(self) -> None:
        none = np.empty(0, np.int32)
        self._edits = Edits(self.revision, len(self.keys), none, none, none, none, np.empty(0, np.float32), 0)

    @classmethod
    def fit(cls, data: Dataset, params: ProfileParams, context: Context, *, binary: bool = False) -> Self:
        length = params.description_length
        if length is None:
            length = min(LONGEST_DESCRIPTION, DESCRIPTION_BUDGET // max(data.item_count, 1))
        counts, keys = _count_catalogue(data, params.ngrams, length, context.stage(0, 0.8))
        documents = int(np.count_nonzero(np.diff(counts.indptr)))
        frequencies = np.zeros(len(keys), np.int32)
        np.add.at(frequencies, counts.indices, np.int32(1))
        idf = np.log2(documents / frequencies).astype(np.float32)
        _weigh(counts.indptr, counts.indices, counts.data, idf, binary)
        context.progress(0.9)
        return cls(
            ngrams=params.ngrams,
            description_length=length,
            binary=binary,
            revision=data.text_revision,
            documents=documents,
            keys=keys,
            idf=idf,
            by_item=counts,
            by_term=counts.T.tocsr(),
        )

    def summary(self) -> dict[str, int]:
        return {"items_with_text": self.documents, "terms": len(self.keys)}

    def edits(self, live: Live) -> Edits:
        if live.text_revision > self._edits.revision:
            with self._lock:
                # Read first: a text that changes meanwhile is read again next time.
                revision = live.text_revision
                if revision > self._edits.revision:
                    self._edits = self._caught_up(live)._replace(revision=revision)
        return self._edits

    def blend(self, items: Ints, weights: Floats, edits: Edits) -> Blend:
        terms = np.zeros(edits.term_count, np.float32)
        fitted, square = self.by_item, 0.0
        if len(edits.items):
            rows, edited = _find(edits.items, items)
            cells = edits.starts, edits.ends, edits.columns, edits.weights
            square = _add_rows(rows[edited].astype(np.int32), weights[edited], *cells, terms)
            items, weights = items[~edited], weights[~edited]
        square += _add_rows(items, weights, *_parts(fitted), terms)
        return Blend(terms, max(square, 0.0) ** 0.5)

    def of_item(self, item: int, edits: Edits) -> Blend:
        return self.blend(np.array([item], np.int32), np.ones(1, np.float32), edits)

    def dots(self, terms: Floats, edits: Edits) -> Floats:
        """Each item's profile · terms."""
        dots = np.zeros(self.item_count(edits), np.float32)
        present = np.flatnonzero(terms != 0).astype(np.int32)
        _add_rows(present, terms[present], *_parts(self.by_term), dots)
        dots[edits.items] = self.edited_dots(terms, edits)
        return dots

    def edited_dots(self, terms: Floats, edits: Edits) -> Floats:
        return _row_dots(edits.starts, edits.ends, edits.columns, edits.weights, terms)

    def sizes(self, edits: Edits) -> Ints:
        """How many terms each item has."""
        sizes = np.zeros(self.item_count(edits), np.int32)
        sizes[: self.by_item.shape[0]] = np.diff(self.by_item.indptr)
        sizes[edits.items] = edits.ends - edits.starts
        return sizes

    def rows(self, items: Ints, edits: Edits) -> Matrix:
        """These items' current profiles; an unknown item's is empty."""
        places, edited = _find(edits.items, items)
        fitted = ~edited & (items < self.by_item.shape[0])
        starts, ends = np.zeros((2, len(items)), np.int32)
        starts[fitted], ends[fitted] = self.by_item.indptr[[items[fitted], items[fitted] + 1]]
        starts[edited], ends[edited] = edits.starts[places[edited]], edits.ends[places[edited]]
        cells, offsets = _cells(starts, ends)
        newer = edited.repeat(ends - starts)
        columns, weights = np.empty(len(cells), np.int32), np.empty(len(cells), np.float32)
        columns[newer], weights[newer] = edits.columns[cells[newer]], edits.weights[cells[newer]]
        older = cells[~newer]
        columns[~newer], weights[~newer] = self.by_item.indices[older], self.by_item.data[older]
        return csr_array((weights, columns, offsets), shape=(len(items), edits.term_count))

    def products(self, items: Ints, edits: Edits) -> Doubles:
        """items × items: the dot products of their profiles."""
        rows = self.rows(items, edits)
        # Transposing costs time for every column, so only those in use are kept.
        used, columns = np.unique(rows.indices, return_inverse=True)
        rows = csr_array((rows.data, columns, rows.indptr), shape=(len(items), len(used)))
        return (rows @ rows.T).toarray().astype(np.float64)

    def reasons(self, item: int, terms: Floats, live: Live, edits: Edits) -> list[Reason]:
        """The parts of the item's profile · terms, largest first."""
        passages = self._passages(live, item)
        labels = term_labels(passages)
        counts, keys = count_terms([passages])
        columns, known = _find(self.keys, keys)
        columns[~known] = [self._new_columns.get(key, -1) for key in keys[~known].tolist()]
        key_of = dict(zip(columns.tolist(), keys.tolist(), strict=True))
        tf = counts.data / counts.data.max(initial=1)
        tf_idf = dict(zip(columns.tolist(), (tf * self._idf_of(keys)).tolist(), strict=True))
        row = self.rows(np.array([item], np.int32), edits)
        reasons = [
            Reason("term", share, label=labels[key_of[column]], figures={"tf_idf": tf_idf[column]})
            for column, share in zip(
                row.indices.tolist(), (row.data * terms[row.indices]).tolist(), strict=True
            )
            # A term can be missing if the text was edited a moment ago.
            if share and column in key_of
        ]
        return sorted(reasons, key=lambda reason: -abs(reason.share))

    def edit_effort(self, live: Live) -> float:
        """The microseconds that catching up and scoring the edited items take."""
        edits = self._edits
        effort = edits.used * CELL_EFFORT
        if live.text_revision > edits.revision:
            effort += 10 * FIXED_EFFORT + READING_EFFORT * len(live.texts_changed_since(edits.revision))
        return effort

    def effort(self, live: Live) -> float:
        """The same for scoring every item, at worst."""
        return FIXED_EFFORT + (self.by_term.nnz + len(self.keys)) * CELL_EFFORT + self.edit_effort(live)

    def item_count(self, edits: Edits) -> int:
        return max(self.by_item.shape[0], int(edits.items[-1]) + 1 if len(edits.items) else 0)

    def _passages(self, live: Live, item: int) -> list[Passage]:
        return passages_of(live.text(item), self.ngrams, self.description_length)

    def _idf_of(self, keys: Longs) -> Floats:
        """A term that the fit never saw is as rare as a term can be."""
        columns, known = _find(self.keys, keys)
        idf = np.full(len(keys), np.log2(max(self.documents, 2)), np.float32)
        idf[known] = self.idf[columns[known]]
        return idf

    def _caught_up(self, live: Live) -> Edits:
        edits = self._edits
        changed = np.unique(live.texts_changed_since(edits.revision))
        for start in range(0, len(changed), BLOCK_ITEMS):
            items = changed[start : start + BLOCK_ITEMS]
            rows = self._read(live, items)
            edits = edits._replace(term_count=rows.shape[1])
            # Most updates are of stock, or of a price within its band, and leave the profile as it was.
            differs = np.flatnonzero(np.diff((rows - self.rows(items, edits)).indptr))
            if len(differs):
                edits = edits.with_rows(items[differs], rows[differs])
        return edits

    def _read(self, live: Live, items: Ints) -> Matrix:
        counts, keys = count_terms([self._passages(live, item) for item in items.tolist()])
        _weigh(counts.indptr, counts.indices, counts.data, self._idf_of(keys), self.binary)
        columns, known = _find(self.keys, keys)
        new, first = self._new_columns, len(self.keys)
        columns[~known] = [new.setdefault(key, first + len(new)) for key in keys[~known].tolist()]
        arrays = counts.data, columns.astype(np.int32)[counts.indices], counts.indptr
        rows: Matrix = csr_array(arrays, shape=(len(items), first + len(new)))
        rows.sort_indices()
        return rows


def _count_catalogue(data: Dataset, ngrams: int, description_length: int, context: Context) -> TermCounts:
    blocks: list[TermCounts] = []
    wave = BLOCK_ITEMS * context.map.width
    for first in range(0, max(data.item_count, 1), wave):
        items = range(first, min(first + wave, data.item_count))
        documents = [passages_of(data.text(item), ngrams, description_length) for item in items]
        parts = [documents[start : start + BLOCK_ITEMS] for start in range(0, len(items) or 1, BLOCK_ITEMS)]
        blocks += context.map(count_terms, parts)
        context.require_memory(
            sum(BYTES_PER_CELL * counts.nnz + BYTES_PER_KEY * len(keys) for counts, keys in blocks),
            "Lower description_length or ngrams",
        )
        context.progress(items.stop / max(data.item_count, 1))
    keys = np.concatenate([block.keys for block in blocks])
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    sizes = np.concatenate([[0], *(np.diff(block.counts.indptr) for block in blocks)])
    arrays = (
        np.concatenate([counts.data for counts, _ in blocks]),
        np.concatenate([keys.searchsorted(own).astype(np.int32)[counts.indices] for counts, own in blocks]),
        sizes.cumsum(dtype=np.int32),
    )
    return TermCounts(csr_array(arrays, shape=(data.item_count, len(keys))), keys)


def _find(ordered: Ints | Longs, wanted: Ints | Longs) -> tuple[Longs, Mask]:
    """Where each wanted value is, and whether it is there at all."""
    places = ordered.searchsorted(wanted)
    return places, ordered.searchsorted(wanted, "right") > places


def _cells(starts: Ints, ends: Ints) -> tuple[Longs, Ints]:
    offsets = np.concatenate(([0], ends - starts)).cumsum(dtype=np.int32)
    return places_in(starts, ends - starts), offsets


def _parts(matrix: Matrix) -> tuple[Ints, Ints, Ints, Floats]:
    return matrix.indptr[:-1], matrix.indptr[1:], matrix.indices, matrix.data


@kernel
def _weigh(offsets: Ints, columns: Ints, cells: Floats, idf: Floats, binary: bool) -> None:
    """Turns counts into weights. Dividing by the largest count is left out: the unit length cancels it."""
    for row in range(len(offsets) - 1):
        square = 0.0
        for cell in range(offsets[row], offsets[row + 1]):
            cells[cell] *= idf[columns[cell]]
            square += cells[cell] ** 2
        for cell in range(offsets[row], offsets[row + 1]):
            cells[cell] = 1.0 if binary else cells[cell] / square**0.5 if square > 0 else 0.0


@kernel
def _add_rows(
    rows: Ints, factors: Floats, starts: Ints, ends: Ints, columns: Ints, cells: Floats, total: Floats
) -> float:
    """Adds factor · row to the total for the rows that exist; returns the growth of its squared length."""
    growth = 0.0
    for entry in range(len(rows)):
        if rows[entry] < len(starts):
            for cell in range(starts[rows[entry]], ends[rows[entry]]):
                step = factors[entry] * cells[cell]
                growth += step * (2 * total[columns[cell]] + step)
                total[columns[cell]] += step
    return growth


@kernel
def _row_dots(starts: Ints, ends: Ints, columns: Ints, cells: Floats, terms: Floats) -> Floats:
    dots = np.zeros(len(starts), np.float32)
    for row in range(len(starts)):
        for cell in range(starts[row], ends[row]):
            dots[row] += cells[cell] * terms[columns[cell]]
    return dots
