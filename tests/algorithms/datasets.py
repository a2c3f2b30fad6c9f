"""Small datasets for the algorithm tests."""

import numpy as np

from app.algorithms.contract import Query
from app.algorithms.data import Dataset, ItemText
from app.algorithms.feedback import Feedback
from app.records import DAY, EVENT, UNKNOWN_TIME, Kind

START = 1_700_000_000 * 1_000_000


def dataset_of(users, items, *, times=None, ratings=None, kinds=None, values=None, baskets=None, **fields):
    """Purchases, or ratings if any are given, read the way the service reads them."""
    events = np.zeros(len(users), EVENT)
    events["user"], events["item"] = users, items
    events["time"] = UNKNOWN_TIME if times is None else times
    events["basket"] = 0 if baskets is None else baskets
    events["kind"] = kinds if kinds is not None else Kind.PURCHASE if ratings is None else Kind.RATING
    events["value"] = ratings if ratings is not None else np.nan if values is None else values
    guests = events["user"] < 0
    events = events[np.lexsort((events["time"], events["basket"] * guests, events["user"], guests))]
    customers = fields.pop("customer_count", int(events["user"].max(initial=-1)) + 1)
    item_count = fields.pop("item_count", int(events["item"].max(initial=-1)) + 1)
    feedback = fields.pop("feedback", Feedback())
    actions = feedback.interpret(events, np.arange(item_count, dtype=np.int32), customers)
    return Dataset(actions, customers, item_count, feedback, **fields)


def tastes(customers=240, items=60, groups=4, seed=0):
    """Customer u buys, and rates highly, the items of group u % groups, and rates a few others low."""
    random = np.random.default_rng(seed)
    rows = []
    for user in range(customers):
        own = random.permutation(np.arange(user % groups, items, groups))[:8]
        others = random.permutation([i for i in range(items) if i % groups != user % groups])[:6]
        days = np.sort(random.integers(0, 100, 4)).repeat(2)
        for item, day in zip(own, days, strict=False):
            rows.append((user, item, START + day * DAY, Kind.PURCHASE, 1))
            rows.append((user, item, START + day * DAY, Kind.RATING, random.integers(4, 6)))
        rows += [
            (user, item, START + random.integers(100) * DAY, Kind.RATING, random.integers(1, 3))
            for item in others
        ]
    users, bought, times, kinds, values = zip(*rows, strict=True)
    words = ["garden spade", "kitchen whisk", "cycling helmet", "reading lamp"]

    def text(item):
        return ItemText(title=f"{words[item % groups % 4]} no{item}", categories=[f"group {item % groups}"])

    return dataset_of(users, bought, times=times, kinds=kinds, values=values, item_count=items, text=text)


def query_for(data, user, **fields):
    return Query(data.history(user), max(data.clock.end, START), user=user, **fields)
