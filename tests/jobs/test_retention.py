from contextlib import closing

from app.jobs import leftovers, worker
from app.jobs.compaction import renew_snapshot
from app.jobs.retention import expire
from app.records import DAY, SECOND, now
from app.state.replica import Replica
from app.storage import artefacts, changes, expiry, impressions
from app.storage.artefacts import Artefacts
from app.storage.impressions import Impressions
from tests.service import eventually, running


def days_ago(days):
    return (now() - days * DAY) // SECOND


def test_only_dated_events_past_the_retention_are_deleted(either_settings, monkeypatch):
    monkeypatch.setattr(expiry, "ROWS_PER_COMMIT", 2)
    settings = either_settings.model_copy(update={"event_retention_days": 30})
    with running(either_settings) as client, closing(Replica(settings)) as replica:
        for age in (90, 60, 31, 29):
            client.buy("ann", f"aged-{age}", timestamp=days_ago(age))
        renew_snapshot(replica)
        client.buy(None, "pot", "lid", "pan", basket_id="guest", timestamp=days_ago(40))
        client.write("ratings", {"user_id": "ann", "item_id": "mug", "rating": 5, "timestamp": days_ago(90)})
        client.upload("events", "user_id,item_id\nann,undated\n")
        with closing(Replica(either_settings)) as keeping_all:
            expire(keeping_all)
        assert client.read("stats")["events"] == 8

        expire(replica)
        assert [event["item_id"] for event in client.read("events")["events"]] == ["undated", "aged-29"]
        assert [client.read("stats")[kind] for kind in ("events", "ratings")] == [2, 1]
        assert "aged-90" in client.listed(user_id="ann", n=20)


def test_worker_drops_old_impressions_and_jobs_and_keeps_events(either_settings, monkeypatch):
    def left():
        with replica.database.read() as connection:
            days = [today - row.day for row in impressions.of_customers(connection, ["ann"])]
        return days, len(client.read("jobs", kind="train")["jobs"])

    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(impressions, "TRIM_ROWS", 1)
    monkeypatch.setattr(leftovers, "FINISHED_JOBS_KEPT", 2)
    today, subject = now() // DAY, impressions.subject_of("ann")
    rows = [Impressions(today - age, subject, 1, 0, (today - age) * DAY, 1) for age in (400, 92, 88, 0)]
    with running(either_settings) as client, closing(Replica(either_settings)) as replica:
        client.buy("ann", "mug", timestamp=days_ago(5000))
        with replica.database.write() as connection:
            impressions.add(connection, rows)
        for _ in range(3):
            client.train("popular")
        eventually(lambda: left() == ([88, 0], 2))
        assert client.read("stats")["events"] == 1


def test_change_log_is_trimmed_up_to_the_snapshot(settings, client, monkeypatch):
    monkeypatch.setattr(leftovers, "CHANGE_GRACE", 0)
    with closing(Replica(settings)) as replica:
        client.buy("ann", "mug")
        held = renew_snapshot(replica)
        client.buy("ann", "pot")
        leftovers.sweep(replica)
        with replica.database.read() as connection:
            assert [change.revision for change in changes.after(connection, 0)] == [held + 1, held + 2]


def test_host_drops_its_copy_of_what_a_remote_store_no_longer_has(settings, monkeypatch):
    remote = settings.model_copy(update={"model_store": f"memory://{settings.data_dir.parent.name}"})
    writer = Artefacts(remote.model_copy(update={"data_dir": settings.data_dir.with_name("other")}), "shop")
    reader, (kept, deleted) = Artefacts(remote, "shop"), [writer.save("snapshot", n, {}) for n in range(2)]
    assert [reader.load(name)[0] for name in (kept, deleted)] == [0, 1]
    assert reader.mark() == writer.mark()
    writer.delete(deleted)
    monkeypatch.setattr(artefacts, "GRACE", 0)
    reader.drop_stale_copies()
    assert [path.name for path in settings.data_dir.glob("store/shop/*")] == [kept]
