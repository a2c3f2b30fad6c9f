"""Validity sets."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "validity_sets",
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("name", Text, unique=True),
        Column("shape", JSON, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in ("size", "removed", "generation", "entry")),
        Column("rewritten_at", BigInteger, nullable=False),
    )
    op.create_table(
        "validity_digests",
        *(Column(name, BigInteger, primary_key=True) for name in ("number", "high", "low")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "validity_log",
        Column("number", BigInteger, primary_key=True),
        Column("entry", BigInteger, primary_key=True),
        Column("digests", LargeBinary, nullable=False),
    )
