"""Finding items by a part of their id or title."""

import threading
from itertools import islice

import numpy as np

from app.state.catalogue import Catalogue


class ItemSearch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._labels: list[str] = []
        self._revision = 0

    def find(self, catalogue: Catalogue, text: str, limit: int) -> list[int]:
        """The items with all the words, after the one whose id is exactly this text."""
        words = sorted(text.casefold().split(), key=len, reverse=True) or [""]
        with self._lock:
            self._update(catalogue)
            found = (
                item
                for item, label in enumerate(self._labels)
                if words[0] in label and all(word in label for word in words) and catalogue.exists[item]
            )
            exact = [item for item in catalogue.known([text.strip()]) if catalogue.exists[item]]
            return list(dict.fromkeys([*exact, *islice(found, limit)]))[:limit]

    def _update(self, catalogue: Catalogue) -> None:
        # The catalogue's revision is that of the last change to be wholly applied.
        revision, labels = catalogue.revision, self._labels
        for item in np.flatnonzero(catalogue.text_revisions[: len(labels)] > self._revision).tolist():
            labels[item] = _label(catalogue, item)
        labels += [_label(catalogue, item) for item in range(len(labels), len(catalogue.text_revisions))]
        self._revision = revision


def _label(catalogue: Catalogue, item: int) -> str:
    return f"{catalogue.ids[item]} {catalogue.document(item).get('title', '')}".casefold()
