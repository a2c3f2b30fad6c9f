"""Customers' ids and numbers."""

from collections.abc import Iterable

from app.storage.changes import Change

ERASED = ""


class Customers:
    def __init__(self, ids: list[str], merged: dict[int, int]) -> None:
        self.ids = ids
        # Visitors who signed in, and the customer that each became.
        self.merged: dict[int, int] = {}
        self._aliases: dict[int, list[int]] = {}
        self.numbers = dict(zip(ids, range(len(ids)), strict=True))
        self.numbers.pop(ERASED, None)
        # How often an id has lost or changed its number.
        self.renumberings = 0
        self._merge(merged.items())

    def __len__(self) -> int:
        return len(self.numbers) - len(self.merged)

    def is_current(self, user: int) -> bool:
        return self.ids[user] != ERASED and user not in self.merged

    def aliases(self, user: int) -> list[int]:
        return self._aliases.get(user, [])

    def apply(self, change: Change) -> None:
        if change.new_users:
            first = len(self.ids)
            self.ids.extend(change.new_users)
            self.numbers.update(zip(change.new_users, range(first, len(self.ids)), strict=True))
        self.renumberings += len(change.erased_users) + len(change.merged_users)
        for user in change.erased_users:
            del self.numbers[self.ids[user]]
            self.merged.pop(user, None)
            self._aliases.pop(user, None)
            self.ids[user] = ERASED
        self._merge(change.merged_users)

    def _merge(self, pairs: Iterable[tuple[int, int]]) -> None:
        for source, target in pairs:
            self.merged[source] = self.numbers[self.ids[source]] = target
            self._aliases.pop(source, None)
            self._aliases.setdefault(target, []).append(source)
