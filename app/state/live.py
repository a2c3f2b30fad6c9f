"""All that a read needs, in memory, as of one revision of the change log."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from app.algorithms.data import Dataset, ItemText
from app.algorithms.feedback import Actions, Feedback
from app.algorithms.kernel import Ints, Longs
from app.algorithms.popular import Popular
from app.records import GUEST, Events
from app.state.catalogue import Catalogue
from app.state.config import Config
from app.state.customers import Customers
from app.state.histories import Base, Histories
from app.state.tally import Tally
from app.storage.changes import Change


@dataclass(eq=False)
class LiveState:
    """Also the `Live` view that models read."""

    customers: Customers = field(default_factory=lambda: Customers([], {}))
    catalogue: Catalogue = field(default_factory=Catalogue)
    index: Histories = field(default_factory=lambda: Histories(Base.empty()))
    tally: Tally = field(default_factory=Tally)
    config: Config = field(default_factory=Config)
    revision: int = 0
    # The last change that a model could learn from.
    data_revision: int = 0
    # The last change that removed events or altered their meaning, which only a new snapshot takes in fully.
    rewrite_revision: int = 0
    # The snapshot under `index`, and the bestsellers counted in it.
    snapshot: str | None = None
    base_popularity: Popular | None = None
    feedback: Feedback = field(init=False)

    def __post_init__(self) -> None:
        self.infer_feedback()

    def infer_feedback(self) -> None:
        self.feedback = self.config.feedback(
            *(float(str(np.float32(end))) for end in self.tally.rating_range)
        )

    def apply(self, change: Change) -> None:
        rewritten = change.config is not None or bool(change.erased_users)
        if change.config is not None:
            self.config = Config(**change.config)
        self.customers.apply(change)
        described = self.catalogue.apply(change)
        for removed in self.index.apply(change):
            self.tally.count(removed, -1)
            rewritten = True
        if self.tally.count(change.events) or change.config is not None:
            self.infer_feedback()
        if rewritten or described:
            self.rewrite_revision = change.revision
        if rewritten or described or len(change.events):
            self.data_revision = change.revision
        self.revision = change.revision

    def with_events(self, events: Events) -> Self:
        """The same shop with only these events, as evaluation needs it."""
        histories, tally = Histories(Base.empty()), Tally(rating_range=self.tally.rating_range.copy())
        histories.append(events)
        tally.count(events)
        base = histories.compacted(len(self.customers.ids), self.item_count)
        return replace(self, index=Histories(base), tally=tally, snapshot=None, base_popularity=None)

    def events(self) -> Events:
        return self.index.everything(len(self.customers.ids))

    def dataset(self) -> Dataset:
        text_revision, events = self.text_revision, self.events()
        # Counted after the events, so that they cover every number in them whatever another thread applies.
        customers, products = len(self.customers.ids), self.catalogue.products.copy()
        actions = self.feedback.interpret(events, products, customers)
        return Dataset(actions, customers, len(products), self.feedback, self.catalogue.text, text_revision)

    def interpret(self, events: Events) -> Actions:
        return self.feedback.interpret(events, self.catalogue.products, len(self.customers.ids))

    def history(self, user: int) -> Actions:
        return self.interpret(self.index.of_user(user))

    @property
    def item_count(self) -> int:
        return len(self.catalogue)

    @property
    def text(self) -> Callable[[int], ItemText]:
        return self.catalogue.text

    @property
    def text_revision(self) -> int:
        return self.catalogue.text_revision

    def texts_changed_since(self, revision: int) -> Ints:
        return np.flatnonzero(self.catalogue.text_revisions > revision).astype(np.int32)

    def histories(self, users: Ints) -> Actions:
        return self.interpret(self.index.of_users(np.ascontiguousarray(users[users != GUEST], np.int32)))

    def activity(self, users: Ints) -> Longs:
        offsets = self.index.base.user_offsets
        return offsets.take(users + 2, mode="clip") - offsets.take(users + 1, mode="clip")

    def audience(self, items: Ints) -> Actions:
        variants = self.catalogue.variants
        members = [member for item in items.tolist() for member in variants.get(item, (item,))]
        events = self.index.of_items(np.array(members, np.int32))
        return self.interpret(events[events["user"] != GUEST])
