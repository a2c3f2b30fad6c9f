"""The schema. `migrations/` builds it, and a test keeps the two alike."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# One row. Every logged write updates it first, which puts writers in one order on PostgreSQL too.
shop = Table(
    "shop",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("user_count", Integer, nullable=False),
    Column("item_count", Integer, nullable=False),
    Column("snapshot", Text),
    Column("snapshot_revision", BigInteger, nullable=False),
)

changes = Table(
    "changes",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("time", BigInteger, nullable=False),
    Column("parts", LargeBinary, nullable=False),
    Column("events", LargeBinary, nullable=False),
)

# Ids have no index: writers look them up in live state, which is current while they hold the `shop` row.
users = Table(
    "users",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("user_id", Text, nullable=False),
    Column("merged_into", Integer),
)

items = Table(
    "items",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("item_id", Text, nullable=False),
    Column("document", JSON),
    Column("revision", BigInteger),
)

# The key leads with time, so that inserts append, and it is the event's content, so that a retry conflicts.
# Live state knows the times of a user's or an item's events, so neither needs an index.
events = Table(
    "events",
    metadata,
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

ratings = Table(
    "ratings",
    metadata,
    Column("user_number", Integer, primary_key=True),
    Column("item_number", Integer, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("arrival", BigInteger, nullable=False),
    Column("value", Double, nullable=False),
    sqlite_with_rowid=False,
)

# Small named JSON documents, such as the shop's config.
documents = Table(
    "documents",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("body", JSON, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("algorithm", Text, nullable=False),
    Column("params", JSON, nullable=False),
    Column("last_version", Integer, nullable=False),
    Column("active_version", Integer),
    Column("pinned", Boolean, nullable=False),
)

versions = Table(
    "versions",
    metadata,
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

jobs = Table(
    "jobs",
    metadata,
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

# The one index serves all: writes stay within today's pages, and a customer takes one look-up a day.
impressions = Table(
    "impressions",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("subject", BigInteger, primary_key=True),
    Column("run_key", BigInteger, primary_key=True),
    Column("variant", Integer, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("lists", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

validity_sets = Table(
    "validity_sets",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    # None once the set is deleted, until its digests are gone too.
    Column("name", Text, unique=True),
    Column("shape", JSON, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("size", "removed", "generation", "entry")),
    Column("rewritten_at", BigInteger, nullable=False),
)

validity_digests = Table(
    "validity_digests",
    metadata,
    *(Column(name, BigInteger, primary_key=True) for name in ("number", "high", "low")),
    sqlite_with_rowid=False,
)

validity_log = Table(
    "validity_log",
    metadata,
    Column("number", BigInteger, primary_key=True),
    Column("entry", BigInteger, primary_key=True),
    Column("digests", LargeBinary, nullable=False),
)
