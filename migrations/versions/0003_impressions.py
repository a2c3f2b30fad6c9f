"""Daily counts of the lists that scenarios showed."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "impressions",
        Column("day", Integer, primary_key=True),
        *(Column(name, BigInteger, primary_key=True) for name in ("subject", "run_key")),
        Column("variant", Integer, nullable=False),
        *(Column(name, BigInteger, nullable=False) for name in ("first_time", "lists")),
        sqlite_with_rowid=False,
    )
