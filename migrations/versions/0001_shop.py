"""Events, ratings, the catalogue, the change log, models and jobs."""

import secrets

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "shop",
        Column("identity", Text, primary_key=True),
        Column("revision", BigInteger, nullable=False),
        Column("user_count", Integer, nullable=False),
        Column("item_count", Integer, nullable=False),
        Column("snapshot", Text),
        Column("snapshot_revision", BigInteger, nullable=False),
    )
    op.create_table(
        "changes",
        Column("revision", BigInteger, primary_key=True, autoincrement=False),
        Column("time", BigInteger, nullable=False),
        Column("parts", LargeBinary, nullable=False),
        Column("events", LargeBinary, nullable=False),
    )
    op.create_table(
        "users",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("user_id", Text, nullable=False),
        Column("merged_into", Integer),
    )
    op.create_table(
        "items",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("item_id", Text, nullable=False),
        Column("document", JSON),
        Column("revision", BigInteger),
    )
    op.create_table(
        "events",
        Column("time", BigInteger, primary_key=True),
        Column("user_number", Integer, primary_key=True),
        Column("fingerprint", BigInteger, primary_key=True),
        Column("item_number", Integer, nullable=False),
        Column("kind", Integer, nullable=False),
        Column("arrival", BigInteger, nullable=False),
        Column("value", Double),
        Column("price", Double),
        Column("basket_id", Text),
        Column("event_id", Text),
        Column("recommendation_id", Text),
        Index(
            "events_by_id",
            "event_id",
            unique=True,
            sqlite_where=text("event_id IS NOT NULL"),
            postgresql_where=text("event_id IS NOT NULL"),
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ratings",
        Column("user_number", Integer, primary_key=True),
        Column("item_number", Integer, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("arrival", BigInteger, nullable=False),
        Column("value", Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "documents",
        Column("topic", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("body", JSON, nullable=False),
    )
    op.create_table(
        "models",
        Column("name", Text, primary_key=True),
        Column("algorithm", Text, nullable=False),
        Column("params", JSON, nullable=False),
        Column("last_version", Integer, nullable=False),
        Column("active_version", Integer),
        Column("pinned", Boolean, nullable=False),
    )
    op.create_table(
        "versions",
        Column("name", Text, primary_key=True),
        Column("version", Integer, primary_key=True),
        Column("algorithm", Text, nullable=False),
        Column("params", JSON, nullable=False),
        Column("report", JSON, nullable=False),
        Column("artefact", Text, nullable=False),
        Column("revision", BigInteger, nullable=False),
        Column("automatic", Boolean, nullable=False),
        Column("activated", Boolean, nullable=False),
        Column("seconds", Double, nullable=False),
        Column("created_at", BigInteger, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("job_id", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("request", JSON, nullable=False),
        Column("progress", Double, nullable=False),
        Column("result", JSON),
        Column("error", JSON),
        Column("attempt", Integer, nullable=False),
        Column("lease_until", BigInteger, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("started_at", BigInteger),
        Column("finished_at", BigInteger),
        Index("jobs_by_status", "status"),
    )
    op.execute(
        text("INSERT INTO shop VALUES (:identity, 0, 0, 0, NULL, 0)").bindparams(
            identity=secrets.token_hex(8)
        )
    )
    op.execute("INSERT INTO models VALUES ('auto', 'auto', '{}', 0, NULL, false)")
