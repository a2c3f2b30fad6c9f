"""However a process comes by its state (writing, following, a snapshot, the tables), it is the same state."""

import random
import shutil
from contextlib import closing

import numpy as np
import pytest

from app.jobs.queue import submit
from app.records import now
from app.settings import Settings
from app.shop import batches, config, customers, feedback, items, jobs
from app.shop.shop import Shop
from app.state.recording import record
from app.state.replica import Replica
from app.storage import changes

USERS, ITEMS = [f"u{n}" for n in range(8)], [f"i{n}" for n in range(10)]


def contents(state):
    catalogue = state.catalogue
    return {
        "events": [repr(event) for event in state.events().tolist()],
        "by item": [
            sorted(map(repr, state.index.of_items(np.int32([i])).tolist())) for i in range(len(catalogue))
        ],
        "users": state.customers.numbers,
        "items": [catalogue.described(item) for item in range(len(catalogue))],
        "products": (catalogue.products.tolist(), catalogue.listable.tolist(), catalogue.variants),
        "tally": (state.tally.by_kind.tolist(), state.tally.unnamed.tolist()),
        "config": state.config,
    }


def write_something(shop, chance):
    user, item = chance.choice(USERS), chance.choice(ITEMS)

    def rows(**fields):
        return [
            {
                "user_id": chance.choice(USERS),
                "item_id": chance.choice(ITEMS),
                "timestamp": chance.randrange(1, 6),
            }
            | {name: chance.choice(values) for name, values in fields.items()}
            for _ in range(chance.randrange(1, 9))
        ]

    known = shop.state.customers.numbers
    match chance.choice(
        ["events"] * 4 + ["ratings"] * 3 + ["guest", "item", "item", "delete", "erase", "merge", "config"]
    ):
        case "events":
            batch = batches.of_events(rows(type=["view", "purchase", "return"]), now())
        case "guest":
            batch = batches.of_events(rows(user_id=[None], basket_id="xyz", type=["purchase"]), now())
        case "ratings":
            batch = batches.of_ratings(rows(rating=[1, 3, 5]), now())
        case "item":
            fields = {
                "group_id": chance.choice(["a", "b", None]),
                "ignored": chance.random() < 0.2,
                "title": user,
            }
            return items.upsert(shop, [{"item_id": item} | fields])
        case "delete":
            pair = chance.choice([(user, item), (user, None), (None, item)])
            return feedback.delete(shop, user_id=pair[0], item_id=pair[1], ratings=chance.random() < 0.5)
        case "erase" if user in known:
            return customers.erase(shop, user)
        case "merge" if user not in known or shop.state.customers.ids[known[user]] == user:
            return customers.merge(shop, [(user, chance.choice(USERS))])
        case _:
            return config.patch(shop, config.ConfigPatch(event_types={f"own_{user}": chance.random()}))
    with shop.replica.write() as draft:
        return record(draft, [batch])


def compact(shop):
    with shop.replica.write() as draft:
        job = submit(draft, shop.settings, "compact", {}, claimed=True)
    assert jobs.run_here(shop, job)["status"] == "succeeded"


def trim(shop):
    with shop.database.write() as connection:
        assert changes.trim(connection, older_than=now())


@pytest.mark.parametrize("seed", range(3))
def test_every_way_to_the_state_gives_the_same_state(either_settings, seed):
    chance, settings = random.Random(seed), either_settings
    with (
        Shop(settings) as shop,
        closing(Replica(settings)) as follower,
        closing(Replica(settings)) as sleeper,
    ):
        for step in range(120):
            write_something(shop, chance)
            if step in (40, 80):
                compact(shop)
            if step % 7 == 0:
                follower.follow()
        follower.follow()
        expected = contents(shop.state)
        assert len(expected["events"]) > 20
        assert follower.state.snapshot
        assert contents(follower.state) == expected

        trim(shop)
        assert contents(sleeper.catch_up()) == expected
        with closing(Replica(settings)) as restarted:
            assert restarted.state.snapshot
            assert contents(restarted.state) == expected
        shutil.rmtree(settings.data_dir / "store")
        with closing(Replica(settings)) as rebuilt:
            assert contents(rebuilt.state) == expected


def test_damaged_snapshot_is_not_used(settings):
    with Shop(settings) as shop:
        for seed in range(30):
            write_something(shop, random.Random(seed))
        compact(shop)
        trim(shop)
        expected = contents(shop.state)
    (events,) = settings.data_dir.glob("store/*/snapshot-*/events.npy")
    events.write_bytes(events.read_bytes()[:-12] + b"\1" * 12)
    with Shop(settings) as shop:
        assert shop.state.snapshot is None
        assert contents(shop.state) == expected


def test_commit_on_this_host_is_noticed_without_asking_the_database(settings):
    with Shop(settings) as writer, closing(Replica(settings)) as reader:
        assert not reader.is_behind
        items.upsert(writer, [{"item_id": "mug"}])
        assert (reader.is_behind, writer.replica.is_behind) == (True, False)
        reader.catch_up_with_host()
        assert (reader.is_behind, reader.state.catalogue.ids) == (False, ["mug"])


def test_a_write_first_takes_in_what_another_host_has_committed(either_settings, tmp_path):
    url = either_settings.database_url or f"sqlite:///{either_settings.data_dir}/nextpick.db"
    elsewhere = Settings(data_dir=tmp_path / "elsewhere", database_url=url)
    with Shop(either_settings) as here, Shop(elsewhere) as there:
        items.upsert(here, [{"item_id": "mug"}])
        assert not there.replica.is_behind
        items.upsert(there, [{"item_id": "pot"}, {"item_id": "mug"}])
        assert there.state.catalogue.ids == here.replica.catch_up().catalogue.ids == ["mug", "pot"]


def test_late_events_take_their_place_in_time_for_training_and_in_a_snapshot(settings):
    with Shop(settings) as shop:
        for times in ((30, 10), (20,)):
            late = [{"user_id": "ann", "item_id": "mug", "type": "view", "timestamp": time} for time in times]
            with shop.replica.write() as draft:
                record(draft, [batches.of_events(late, now())])
        assert shop.state.events()["time"].tolist() == [10, 20, 30]
        compact(shop)
        shop.replica.adopt_snapshot()
        assert shop.state.index.base.events["time"].tolist() == [10, 20, 30]
