"""Working files of imports, and clearing away whatever is no longer needed."""

import shutil
from pathlib import Path

from app.records import SECOND, now
from app.settings import Settings
from app.state.replica import Replica
from app.storage import changes, jobs, models
from app.storage.artefacts import GRACE
from app.storage.jobs import Job

UPLOAD_FILE = "source"
# Long enough for every follower to have read a change.
CHANGE_GRACE = 60 * SECOND
FINISHED_JOBS_KEPT = 200


def spool_folder(settings: Settings, job_id: str) -> Path:
    return settings.data_dir / "spools" / job_id


def clear_job(replica: Replica, job: Job) -> None:
    shutil.rmtree(spool_folder(replica.settings, job.job_id), ignore_errors=True)
    if upload := job.request.get("upload"):
        replica.artefacts.delete(upload)


def sweep(replica: Replica, *, changes_through: int = 0) -> None:
    trimmed = 1
    while trimmed:
        with replica.database.write() as connection:
            trimmed = changes.trim(connection, older_than=now() - CHANGE_GRACE, through=changes_through)
    with replica.database.write() as connection:
        jobs.trim(connection, keep=FINISHED_JOBS_KEPT)
    # Listed before the jobs are read, so that the spool of a job made in between is not among them.
    spools = list(spool_folder(replica.settings, "").glob("*"))
    with replica.database.read() as connection:
        unfinished = jobs.unfinished(connection)
        in_use = {version.artefact for version in models.all_versions(connection)}
        in_use |= {
            changes.head(connection).snapshot or "",
            *(job.request.get("upload", "") for job in unfinished),
        }
    replica.artefacts.sweep(in_use, older_than=now() - GRACE)
    for spool in spools:
        if spool.name not in {job.job_id for job in unfinished}:
            shutil.rmtree(spool, ignore_errors=True)
