"""Brings a database to this release's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from app.errors import ConflictError
from app.storage.tables import metadata

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the folder inside the package; a checkout has it beside.
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"
_ADVISORY_LOCK = int.from_bytes(b"nextpick")


def migrate(connection: Connection) -> None:
    """Runs in one transaction, and in one process at a time."""
    config = _exclusive_config(connection)
    current = current_schema(connection)
    if current != _newest_schema(config, current, "The database"):
        command.upgrade(config, "head")


def start_over(connection: Connection, schema: str) -> None:
    """Replaces every table with an empty one, as that schema had it."""
    config = _exclusive_config(connection)
    _newest_schema(config, schema, "The backup")
    metadata.drop_all(connection)
    connection.exec_driver_sql("DROP TABLE alembic_version")
    command.upgrade(config, schema)


def current_schema(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _exclusive_config(connection: Connection) -> Config:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _newest_schema(config: Config, found: str | None, holder: str) -> str:
    """Refuses a schema that this release does not know."""
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    if found is not None and found not in known:
        raise ConflictError(
            f"{holder} has schema {found}, from a newer release than this one (schema {known[0]}). "
            "It was left untouched: upgrade nextpick."
        )
    return known[0]
