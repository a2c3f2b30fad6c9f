"""Brings a database to this release's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from app.errors import ConflictError

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the folder inside the package; a checkout has it beside.
MIGRATIONS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"
_ADVISORY_LOCK = int.from_bytes(b"nextpick")


def migrate(connection: Connection) -> None:
    """Runs in one transaction, and in one process at a time."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in known:
        raise ConflictError(
            f"The database has schema {current}, from a newer release than this one (schema {known[0]}). "
            "It was left untouched: upgrade nextpick."
        )
    if current != known[0]:
        command.upgrade(config, "head")
