"""A small shop with plain tastes, for tests that drive the service."""

import random

AISLES = {"garden": "spade", "kitchen": "whisk", "cycling": "helmet"}
ITEMS_PER_AISLE = 12
START = 1_700_000_000


def aisle_of(item_id):
    return item_id.partition("-")[0]


def items():
    return [
        {
            "item_id": f"{aisle}-{n}",
            "title": f"{aisle} {thing} no{n}",
            "categories": [aisle],
            "attributes": {"price": n + 1},
        }
        for aisle, thing in AISLES.items()
        for n in range(ITEMS_PER_AISLE)
    ]


def orders(customers=90):
    """Customer `c<n>` places three orders of two items, all in aisle n % 3."""
    chance, events = random.Random(0), []
    for customer in range(customers):
        aisle = list(AISLES)[customer % 3]
        days = sorted(chance.sample(range(90), 3))
        for line, n in enumerate(chance.sample(range(ITEMS_PER_AISLE), 6)):
            events.append(
                {
                    "user_id": f"c{customer}",
                    "item_id": f"{aisle}-{n}",
                    "type": "purchase",
                    "timestamp": START + days[line // 2] * 86_400 + customer,
                    "basket_id": f"order-{customer}-{line // 2}",
                }
            )
    return events


def stock(client):
    client.write("items", items())
    client.write("events", orders())
    return client
