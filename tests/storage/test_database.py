"""The one storage suite: everything here runs on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import select, text

from app.errors import ConflictError, InvalidInputError
from app.records import SECOND, now
from app.settings import Settings
from app.storage import changes, documents, history, jobs, tables
from app.storage.bulk import among
from app.storage.database import Database


@pytest.fixture
def database(either_settings):
    with closing(Database(either_settings)) as database:
        yield database


def event_columns(times, first_arrival=0):
    constant = {name: [1] * len(times) for name in ("user_number", "fingerprint", "item_number", "kind")}
    return {"time": times, "arrival": range(first_arrival, first_arrival + len(times)), **constant}


def test_migrations_build_the_declared_schema(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_processes_that_start_together_migrate_once(either_settings):
    def identity(_):
        with closing(Database(either_settings)) as database:
            return database.identity

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(identity, range(4)))) == 1


def test_database_of_a_newer_release_is_refused_untouched(either_settings, database):
    with database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ConflictError, match="newer release"):
        Database(either_settings)
    with database.read() as connection:
        assert connection.execute(text("SELECT version_num FROM alembic_version")).scalar_one() == "9999"


def test_failed_transaction_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        changes.append(connection, changes.begin(connection))
        raise ZeroDivisionError
    with database.read() as connection:
        assert (changes.head(connection).revision, changes.after(connection, 0)) == (0, [])


def test_read_sees_one_moment(database):
    with database.read() as reading:
        assert documents.read(reading, "t") == {}
        with database.write() as writing:
            documents.put(writing, "t", "a", {"b": 1})
        assert documents.read(reading, "t") == {}


def test_follower_never_sees_a_gap_among_concurrent_writers(database):
    def write(_):
        with database.write() as connection:
            changes.append(connection, changes.begin(connection))

    seen = []
    with ThreadPoolExecutor(6) as pool:
        writes = [pool.submit(write, n) for n in range(120)]
        while not all(each.done() for each in writes) or len(seen) < 120:
            with database.read() as connection:
                seen += [change.revision for change in changes.after(connection, len(seen))]
            assert seen == list(range(1, len(seen) + 1))
            assert not any(each.done() and each.exception() for each in writes)


def test_bulk_insert_says_which_rows_were_new(database):
    with database.write() as connection:
        assert history.insert(connection, history.events, event_columns(list(range(0, 400, 2)))) is None
        written = history.insert(connection, history.events, event_columns([*range(150), 1], 1000))
    assert written == [time % 2 == 1 for time in range(150)] + [False]


def test_look_up_by_keys_uses_the_whole_key_in_sqlite(settings):
    with closing(Database(settings)) as database, database.read() as connection:
        query = select(tables.events).where(
            among(connection, tables.events, {"time": [1], "user_number": [2]})
        )
        statement = query.compile(connection, compile_kwargs={"literal_binds": True})
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}").all()
    assert "(time=? AND user_number=?)" in str(plan)


def test_job_passes_to_another_worker_only_when_its_lease_has_run_out(database):
    job = jobs.Job(kind="train", request={})
    with database.write() as connection:
        jobs.add(connection, job)
        first = jobs.claim(connection, job, now() + 60 * SECOND)
        assert jobs.claim(connection, job, now()) is jobs.claim(connection, first, now()) is None
        assert jobs.amend(connection, first, lease_until=0)
        second = jobs.claim(connection, first, now() + 60 * SECOND)
        assert not jobs.amend(connection, first, status="succeeded")
        assert jobs.amend(connection, second, status="succeeded")


def test_only_the_newest_finished_jobs_are_kept(database):
    with database.write() as connection:
        for n, status in enumerate(["queued", "failed", "succeeded", "succeeded"]):
            jobs.add(connection, jobs.Job(job_id=str(n), kind="train", request={}, status=status))
        jobs.trim(connection, keep=2)
        assert [job.job_id for job in jobs.newest(connection, limit=10)] == ["3", "2", "0"]


@pytest.mark.parametrize("url", ["mysql://root:hunter2@db/shop", "hunter2", "sqlite://"])
def test_unusable_url_is_refused_without_being_repeated(tmp_path, url):
    with pytest.raises(InvalidInputError, match="NEXTPICK_DATABASE_URL") as refusal:
        Database(Settings(data_dir=tmp_path, database_url=url))
    assert "hunter2" not in str(refusal.value)


def test_sqlite_waits_for_the_disk_at_every_commit(settings):
    """No test can cut the power. 2 is FULL."""
    with closing(Database(settings)) as database, database.write() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
