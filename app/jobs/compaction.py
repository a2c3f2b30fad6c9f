"""The job that folds the change log into a new snapshot of live state."""

from app.jobs.run import Result, Run
from app.state.replica import SNAPSHOT_TOPIC, Replica
from app.state.snapshots import capture
from app.storage import changes
from app.storage.changes import Head

# A tail this much shorter than the snapshot is not worth writing the whole again.
BASE_TO_TAIL = 20


def is_due(replica: Replica, head: Head, *, importing: bool = False) -> bool:
    index = replica.state.index
    backlog, base = index.tail_size + head.revision - head.snapshot_revision, len(index.base.events)
    least = replica.settings.compact_after
    return backlog >= (max(100 * least, base) if importing else max(least, base // BASE_TO_TAIL))


def compact(run: Run) -> Result:
    return {"revision": renew_snapshot(run.replica)}


def renew_snapshot(replica: Replica) -> int:
    """Returns the revision that it holds."""
    with replica.lock:
        snapshot = capture(replica.catch_up())
    name, revision = replica.artefacts.save("snapshot", *snapshot), snapshot.revision
    del snapshot
    with replica.write() as draft:
        head = changes.head(draft.connection)
        is_newest = revision >= head.snapshot_revision
        if is_newest:
            changes.point_to_snapshot(draft.connection, name, revision)
            draft.change.topics.append(SNAPSHOT_TOPIC)
    if obsolete := head.snapshot if is_newest else name:
        replica.artefacts.delete(obsolete)
    return revision
