"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, select

from app.errors import InvalidInputError, UnavailableError
from app.settings import Settings
from app.storage import tables
from app.storage.host import Turns
from app.storage.schema import migrate

__all__ = ["Connection", "Database", "OutageError", "passwords"]

PATIENCE_SECONDS = 10
LOCK_SECONDS = 30
_URL_CURE = (
    "NEXTPICK_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:////path/file.db."
)


class OutageError(UnavailableError):
    """The database is away or busy. Unlike a full disk, that mends by itself."""


class Database:
    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgresql_engine(url)
        self._turns = Turns(Path(str(url.database)).resolve()) if self.is_sqlite else None
        try:
            with self.write() as connection:
                migrate(connection)
                self.identity: str = connection.execute(select(tables.shop.c.identity)).scalar_one()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment throughout."""
        begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with _outages(), self.engine.connect() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends."""
        with self.turn(), _outages(), self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def maintenance(self) -> Iterator[Connection]:
        """Outside any transaction, on a connection that is closed afterwards, whatever was set on it."""
        with _outages(), self.engine.connect() as connection:
            try:
                yield connection.execution_options(isolation_level="AUTOCOMMIT")
            finally:
                connection.invalidate()

    def turn(self) -> AbstractContextManager[None]:
        return self._turns.turn() if self._turns else nullcontext()

    def close(self) -> None:
        self.engine.dispose()
        if self._turns:
            self._turns.close()


def passwords(settings: Settings) -> list[str]:
    """What no log may show of the database's URL."""
    url = _url(settings)
    return [str(password) for password in (url.password, url.query.get("password")) if password]


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise OutageError("Every database connection is busy. Try again shortly.") from None
    except exc.DBAPIError as error:
        if not (isinstance(error, exc.OperationalError) or error.connection_invalidated):
            raise
        cause = str(error.orig).partition("\n")[0]
        if _is_disk_fault(error.orig):
            raise UnavailableError(
                f"The database cannot write to its disk ({cause}). Nothing was stored: make room, and try again."
            ) from None
        raise OutageError(f"The database cannot be used just now: {cause}") from None


def _is_disk_fault(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        return error.sqlite_errorcode & 0xFF in {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
    return getattr(error, "sqlstate", None) in {"53100", "58030"}


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "nextpick.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except exc.ArgumentError, ValueError:
        raise InvalidInputError(_URL_CURE) from None
    if url.get_backend_name() in {"postgres", "postgresql"}:
        # The rest of such a password would be taken for the host, and be printed with the next error.
        if "@" in f"{url.host}{url.database}":
            raise InvalidInputError("In NEXTPICK_DATABASE_URL, write each @ of the password as %40.")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in {None, "", ":memory:"}:
        raise InvalidInputError(_URL_CURE)
    return url


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(
        url,
        hide_parameters=True,
        max_overflow=20,
        pool_timeout=PATIENCE_SECONDS,
        pool_use_lifo=True,
        json_serializer=lambda value: orjson.dumps(
            value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        ).decode(),
        json_deserializer=orjson.loads,
        **options,
    )


def _sqlite_engine(url: URL) -> Engine:
    # The driver would begin transactions late, and never for a read or DDL, so they are begun explicitly.
    engine = _engine(
        url, connect_args={"isolation_level": None, "timeout": PATIENCE_SECONDS, "cached_statements": 512}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "secure_delete=ON",
            # Four times the default, which spares bulk writes a third of their time in commits.
            "wal_autocheckpoint=4000",
            "journal_size_limit=67108864",
        ):
            connection.execute(f"PRAGMA {pragma}").close()

    return engine


def _postgresql_engine(url: URL) -> Engine:
    # A silent network must end in an error, not in a write that waits for ever.
    limits = {"connect_timeout": 3, "tcp_user_timeout": PATIENCE_SECONDS * 1000, "keepalives_idle": 5}
    engine = _engine(
        url, connect_args={name: limit for name, limit in limits.items() if name not in url.query}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # Writers share one row, which a replica that vanished must not keep from the others.
        connection.execute(
            f"SET lock_timeout = '{LOCK_SECONDS}s'; SET tcp_keepalives_idle = 5; "
            "SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3"
        )
        connection.commit()

    return engine
