"""Every setting, read from NEXTPICK_* environment variables."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

MEGABYTE = 1 << 20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEXTPICK_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(
        Path("data"), description="The folder for the SQLite file, keys and working files."
    )
    database_url: SecretStr | None = Field(
        None, description="A `postgresql://` or `sqlite:///` URL. By default SQLite in the data folder."
    )
    model_store: str | None = Field(
        None,
        description="A folder or fsspec URL for models, snapshots and uploads, shared by all replicas. "
        "By default `store` in the data folder.",
    )
    api_key: SecretStr | None = Field(
        None, description="The admin key. By default one is made and kept in `admin.key` in the data folder."
    )
    secret: SecretStr | None = Field(
        None,
        description="The key for validity digests, signed customer ids and console sessions; the same on all "
        "replicas. By default one is made and kept in the data folder.",
    )
    cors_origins: str = Field(
        "", description="The origins whose pages may call the API, separated by commas."
    )
    proxy_hops: int = Field(
        0,
        ge=0,
        description="How many reverse proxies stand in front. "
        "Public keys are then rate-limited by the address in `X-Forwarded-For`.",
    )
    log_format: Literal["text", "json"] = Field("json", description="How log lines are written.")
    event_retention_days: float | None = Field(
        None, gt=0, description="Events older than this are deleted. By default all are kept."
    )
    impression_retention_days: float = Field(
        90, gt=0, description="How long the lists shown by scenarios are remembered."
    )
    dask_scheduler: str | None = Field(
        None, description="A Dask scheduler's address. Training and batch scoring then run on its cluster."
    )

    auto_train: bool = Field(True, description="Whether the model `auto` retrains as data arrives.")
    training_share: float = Field(
        0.1, gt=0, le=1, description="The share of the time that routine automatic training may take."
    )
    training_memory_gb: float = Field(4, gt=0, description="The memory that one training may plan to use.")
    training_threads: int | None = Field(
        None, ge=1, description="Threads for training. By default every core."
    )
    keep_versions: int = Field(
        5, ge=1, description="How many requested, and how many automatic, versions of a model are kept."
    )
    job_lease_seconds: float = Field(
        15, ge=1, description="How long a silent worker keeps its job before another takes it up."
    )
    job_timeout_seconds: float = Field(
        4 * 3600, gt=0, description="A job that runs longer fails, so that it cannot block the others."
    )
    compact_after: int = Field(
        20_000, ge=1, description="How many logged changes and events start a new snapshot of live state."
    )

    max_rows: int = Field(10_000, ge=1, description="The most rows in one JSON request.")
    max_body_bytes: int = Field(16 * MEGABYTE, ge=1, description="The largest JSON request.")
    max_upload_bytes: int = Field(2048 * MEGABYTE, ge=1, description="The largest uploaded file.")
    max_unpacked_bytes: int = Field(
        20_480 * MEGABYTE, ge=1, description="The largest imported file after decompression."
    )
    max_n: int = Field(1000, ge=1, description="The longest list or page.")
    max_filter_depth: int = Field(16, ge=1, description="How deeply a filter may nest.")
    max_open_requests: int = Field(
        2000,
        ge=1,
        description="Requests that one process may have under way before more are answered with 503.",
    )
    max_waiting_rows: int = Field(
        200_000, ge=1, description="Rows that may wait for a commit before writes are answered with 429."
    )
    max_queued_jobs: int = Field(
        100, ge=1, description="Jobs that may wait before more are answered with 429."
    )
