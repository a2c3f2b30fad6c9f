"""Validity sets: is this coupon, card or id one of ours?"""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from app.algorithms.kernel import Mask
from app.errors import ConflictError, NotFoundError, UnavailableError
from app.shop.secret import Secret
from app.state.recording import Receipt
from app.state.replica import Draft, Replica
from app.storage import validity
from app.storage.database import Connection
from app.storage.validity import Digests, Head
from app.validity.bloom import BloomFilter
from app.validity.digests import digests_of
from app.validity.filters import IDS_KEY, IDS_SHAPE, IdFilter, LogFilter, shaped

BUILT_IN = ("users", "items")
MOST_SETS = 100
# A log is rewritten once removals pass this share of the set, or once its entries are many and small.
MOST_REMOVED_SHARE = 0.25
MOST_SMALL_ENTRIES = 1000
VALUES_PER_ENTRY = 100


class SetFacts(TypedDict):
    name: str
    # None for a fixed set.
    capacity: int | None
    error_rate: float | None
    bits: int
    hashes: int
    count: int
    estimated_count: int
    false_positive_rate: float


class ValiditySets:
    """Every check first reads the set's head, so no process says "no" to a value that another has added."""

    def __init__(self, replica: Replica, secret: Secret) -> None:
        self._replica, self._database, self._secret = replica, replica.database, secret
        self._filters: dict[int, LogFilter] = {}
        self._id_filters = {name: IdFilter() for name in BUILT_IN}

    def warm_up(self) -> None:
        """Compiles the kernels and builds the filters before the first request."""
        shaped(IDS_SHAPE).add(digests := digests_of(["a"], IDS_KEY))
        shaped(IDS_SHAPE).contains(digests)
        self.follow()

    def follow(self) -> None:
        """Loads what checks will need, and frees the filters of deleted sets."""
        with self._database.read() as connection:
            heads = {head.number: head for head in validity.heads(connection) if head.name}
            for number in self._filters.keys() - heads.keys():
                self._filters.pop(number, None)
            for head in heads.values():
                self._filter(connection, head).as_of(connection, head)

    def listing(self) -> list[SetFacts]:
        built_in = [self.describe(name) for name in BUILT_IN]
        with self._database.read() as connection:
            return built_in + [
                self._facts(connection, head) for head in validity.heads(connection) if head.name
            ]

    def describe(self, name: str) -> SetFacts:
        if name in BUILT_IN:
            bloom, state = self._id_filter(name), self._replica.state
            count = len(state.customers.numbers) if name == "users" else int(state.catalogue.exists.sum())
            return _facts(name, IDS_SHAPE, count, bloom)
        with self._database.read() as connection:
            return self._facts(connection, _existing(connection, name))

    def put(self, name: str, shape: dict[str, Any]) -> SetFacts:
        """Makes a set, or gives one a new filter and keeps its values."""
        _refuse_built_in(name)
        shaped(shape)  # Refuses impossible sizes.
        with self._replica.write() as draft:
            connection = draft.connection
            self._secret.tie(connection)
            if head := validity.head(connection, name, lock=True):
                if head.shape != shape:
                    validity.save(connection, head._replace(shape=shape, generation=head.generation + 1))
            elif len(validity.heads(connection)) < MOST_SETS:
                validity.create(connection, name, shape)
            else:
                raise ConflictError(f"A shop may have {MOST_SETS} validity sets. Delete one.")
        return self.describe(name)

    def add(self, name: str, values: Sequence[str]) -> Receipt:
        return self._change(name, values, validity.add)

    def remove(self, name: str, values: Sequence[str]) -> Receipt:
        return self._change(name, values, validity.remove)

    def check(self, name: str, values: Sequence[str], *, confirm: bool = True) -> Mask:
        if name in BUILT_IN:
            return (
                self._known(name, values)
                if confirm
                else self._id_filter(name).contains(digests_of(values, IDS_KEY))
            )
        with self._database.read() as connection:
            head = _existing(connection, name)
            followed = self._filter(connection, head)
            digests = digests_of(values, followed.key)
            valid = followed.as_of(connection, head).contains(digests)
            if confirm and valid.any():
                valid[np.flatnonzero(valid)] = validity.held(connection, head, digests[valid])
            return valid

    def delete(self, name: str) -> None:
        _refuse_built_in(name)
        with self._database.write() as connection:
            validity.save(connection, _existing(connection, name, lock=True)._replace(name=None))
        self.purge()

    def delete_all(self, draft: Draft) -> int:
        """`purge` finishes the work."""
        heads = [head for head in validity.heads(draft.connection) if head.name]
        for head in heads:
            validity.save(draft.connection, head._replace(name=None))
        return len(heads)

    def purge(self) -> None:
        """Drops the digests of deleted sets, in short transactions that let other writes through."""
        with self._database.read() as connection:
            deleted = [head for head in validity.heads(connection) if not head.name]
        while deleted:
            with self._database.write() as connection:
                if not validity.purge_some(connection, deleted[-1]):
                    self._filters.pop(deleted.pop().number, None)

    def _change(
        self, name: str, values: Sequence[str], apply: Callable[[Connection, Head, Digests], Head]
    ) -> Receipt:
        _refuse_built_in(name)
        with self._database.write() as connection:
            before = _existing(connection, name, lock=True)
            digests = digests_of(values, self._filter(connection, before).key)
            after = apply(connection, before, digests) if values else before
        if _is_wasteful(after):
            self._rewrite_log(name)
        changed = abs(after.size - before.size)
        return Receipt(changed, len(values) - changed)

    def _rewrite_log(self, name: str) -> None:
        # The long read happens before writers have to wait.
        with self._database.read() as connection:
            earlier = validity.head(connection, name)
            if earlier is None or not _is_wasteful(earlier):
                return
            parts = validity.everything(connection, earlier)
        with self._database.write() as connection:
            head = validity.head(connection, name, lock=True)
            if head and (head.number, head.generation) == (earlier.number, earlier.generation):
                validity.rewrite_log(connection, head, earlier, parts)

    def _filter(self, connection: Connection, head: Head) -> LogFilter:
        if followed := self._filters.get(head.number):
            return followed
        try:
            # This process may have started before the database was tied to a secret.
            self._secret.check(connection)
        except ConflictError as error:
            raise UnavailableError(error.detail) from None
        key = bytes.fromhex(self._secret.sign("validity", str(head.number)))[:16]
        return self._filters.setdefault(head.number, LogFilter(head, key))

    def _facts(self, connection: Connection, head: Head) -> SetFacts:
        bloom = self._filter(connection, head).as_of(connection, head)
        return _facts(head.name or "", head.shape, head.size, bloom)

    def _known(self, name: str, ids: Sequence[str]) -> Mask:
        """Live state holds every id, so the exact answer needs no filter."""
        state = self._replica.catch_up()
        if name == "users":
            return np.fromiter(map(state.customers.numbers.__contains__, ids), np.bool_, len(ids))
        numbers = np.array([state.catalogue.numbers.get(item_id, -1) for item_id in ids], np.int64)
        known = numbers >= 0
        known[np.flatnonzero(known)] = state.catalogue.exists[numbers[known]]
        return known

    def _id_filter(self, name: str) -> BloomFilter:
        with self._replica.lock:
            state = self._replica.catch_up()
            register = state.customers if name == "users" else state.catalogue
            count, blanks = len(register.ids), len(register.ids) - len(register.numbers)
        return self._id_filters[name].of(register, count, blanks)


def _existing(connection: Connection, name: str, *, lock: bool = False) -> Head:
    if head := validity.head(connection, name, lock=lock):
        return head
    raise NotFoundError("There is no such validity set. PUT /v1/validity/{name} makes one.", field="name")


def _refuse_built_in(name: str) -> None:
    if name in BUILT_IN:
        raise ConflictError(
            f"The set {name} follows the shop's data. Change it through /v1/{name}.", field="name"
        )


def _is_wasteful(head: Head) -> bool:
    entries = head.entry - head.rewritten_at
    return (
        head.removed > MOST_REMOVED_SHARE * head.size
        or entries > MOST_SMALL_ENTRIES + head.size / VALUES_PER_ENTRY
    )


def _facts(name: str, shape: dict[str, Any], count: int, bloom: BloomFilter) -> SetFacts:
    return {
        "name": name,
        "capacity": shape.get("capacity"),
        "error_rate": shape.get("error_rate"),
        "bits": bloom.bits,
        "hashes": bloom.hashes,
        "count": count,
        "estimated_count": bloom.estimated_count,
        "false_positive_rate": bloom.false_positive_rate,
    }
