"""Live state to and from the model store, and from the tables when no snapshot can be read."""

import copy
from dataclasses import asdict, fields
from typing import Any, NamedTuple

import numpy as np

from app.algorithms.packing import Arrays, pack, unpack
from app.algorithms.popular import Popular, PopularParams
from app.records import EVENT
from app.state import rows
from app.state.arrays import pack_ids, unpack_ids
from app.state.catalogue import Catalogue
from app.state.config import Config
from app.state.customers import ERASED, Customers
from app.state.histories import Base, Histories
from app.state.live import LiveState
from app.state.tally import Tally
from app.storage import changes, documents, history, numbering
from app.storage.database import Connection


class Snapshot(NamedTuple):
    description: dict[str, Any]
    arrays: Arrays

    @property
    def revision(self) -> int:
        return int(self.description["revisions"]["revision"])

    def base(self) -> Base:
        return Base(*(self.arrays[name] for name in Base._fields))

    def tally(self) -> Tally:
        return Tally(*(self.arrays[part.name] for part in fields(Tally)))

    def popularity(self) -> Popular:
        popularity: Popular = unpack(self.description["popularity"], self.arrays)
        return popularity

    def state(self, name: str) -> LiveState:
        return LiveState(
            Customers(unpack_ids(self.arrays["user_ids"]), dict(self.arrays["merged"].tolist())),
            Catalogue(self.arrays, self.description["groups"]),
            Histories(self.base()),
            self.tally(),
            Config(**self.description["config"]),
            snapshot=name,
            base_popularity=self.popularity(),
            **self.description["revisions"],
        )


def capture(state: LiveState) -> Snapshot:
    """The state must not change meanwhile. The snapshot shares nothing with it."""
    popularity, arrays = pack(Popular.fit(state.dataset(), PopularParams()))
    base = state.index.compacted(len(state.customers.ids), state.item_count)
    tally = Tally()
    tally.count(base.events)
    description = {
        "revisions": {
            name: getattr(state, name) for name in ("revision", "data_revision", "rewrite_revision")
        },
        "config": asdict(state.config),
        "groups": copy.copy(state.catalogue.groups),
        "popularity": popularity,
    }
    customers: Arrays = {
        "user_ids": pack_ids(state.customers.ids),
        "merged": np.array(list(state.customers.merged.items()), np.int32).reshape(-1, 2),
    }
    return Snapshot(description, arrays | base._asdict() | vars(tally) | customers | state.catalogue.arrays())


def rebuild(connection: Connection) -> LiveState:
    head = changes.head(connection)
    ids, merged = [ERASED] * head.user_count, {}
    for user, user_id, merged_into in numbering.all_users(connection):
        ids[user] = user_id
        if merged_into is not None:
            merged[user] = merged_into
    catalogue, items = Catalogue(), list(numbering.all_items(connection))
    catalogue.add([item_id for _, item_id, _, _ in items])
    for item, _, document, revision in items:
        if document:
            catalogue.put(item, document, revision)
    catalogue.revision = head.revision

    events, arrivals = [np.empty(0, EVENT)], [np.empty(0, np.int64)]
    for table in (history.events, history.ratings):
        for columns in history.stream(connection, table, in_order=False):
            events.append(rows.as_events(columns))
            arrivals.append(np.array(columns["arrival"], np.int64))
    in_order = np.concatenate(events, dtype=EVENT)[np.argsort(np.concatenate(arrivals))]
    state = LiveState(
        Customers(ids, merged),
        catalogue,
        config=Config(**documents.read(connection, "config").get("shop", {})),
        revision=head.revision,
        data_revision=head.revision,
        rewrite_revision=head.revision,
    ).with_events(in_order)
    state.base_popularity = Popular.fit(state.dataset(), PopularParams())
    return state
