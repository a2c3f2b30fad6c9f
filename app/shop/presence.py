"""Which processes are running on a database, and whether they agree on what they must share."""

import hashlib
import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from app.errors import UnavailableError
from app.jobs.ticker import ticking
from app.records import SECOND, now
from app.settings import Settings
from app.shop.keys import admin_key
from app.shop.secret import Secret
from app.storage import changes, documents
from app.storage.artefacts import Artefacts
from app.storage.database import Connection, Database

log = logging.getLogger(__name__)

TOPIC = "running"
BEAT_SECONDS, SILENCE_SECONDS = 10, 30
_CURES = {
    "admin key": "Give every replica the same NEXTPICK_API_KEY.",
    "secret": "Give every replica the same NEXTPICK_SECRET.",
    "model store": "Point NEXTPICK_MODEL_STORE of every replica and worker at one shared folder or URL.",
}


@contextmanager
def announced(settings: Settings, port: int | None) -> Iterator[None]:
    """Lists this server, or with no port this worker, among the running, and logs how it differs from them."""
    role = f"server {port}" if port is not None else "worker"
    name = f"{role} on {socket.gethostname()} in {settings.data_dir.resolve()}"
    with closing(Database(settings)) as database:
        marks = _fingerprints(settings, database) if port is not None else {}
        artefacts = Artefacts(settings, database.identity)

        def beat() -> None:
            with database.write() as connection:
                changes.hold_writers(connection)
                others = running(connection)
                if "model store" not in marks:
                    marks["model store"] = artefacts.mark()
                    _report_differences(
                        marks, {other: theirs for other, theirs in others.items() if other != name}
                    )
                for silent in documents.read(connection, TOPIC).keys() - others.keys():
                    documents.remove(connection, TOPIC, silent)
                documents.put(connection, TOPIC, name, {"at": now(), "marks": marks})

        try:
            beat()
        except UnavailableError as error:  # On a full disk, reads can still be served.
            log.error(error.detail)
        try:
            with ticking(beat, BEAT_SECONDS, "presence"):
                yield
        finally:
            with suppress(UnavailableError), database.write() as connection:
                documents.remove(connection, TOPIC, name)


def running(connection: Connection) -> dict[str, dict[str, str]]:
    """The processes that were heard from lately, each with the marks of its settings."""
    since = now() - SILENCE_SECONDS * SECOND
    return {
        name: body["marks"] for name, body in documents.read(connection, TOPIC).items() if body["at"] > since
    }


def _fingerprints(settings: Settings, database: Database) -> dict[str, str]:
    secret = Secret(settings)
    with database.read() as connection:
        secret.check(connection)
    # Slow and salted, since an owner may have chosen a key that can be guessed.
    return {
        what: hashlib.scrypt(
            text.encode(), salt=database.identity.encode(), n=1 << 13, r=8, p=1, dklen=8
        ).hex()
        for what, text in (("admin key", admin_key(settings)), ("secret", secret.sign(TOPIC, "")))
    }


def _report_differences(own: dict[str, str], others: dict[str, dict[str, str]]) -> None:
    for what, mark in own.items():
        if differing := [name for name, marks in others.items() if marks.get(what, mark) != mark]:
            log.error(
                "Replicas disagree: the %s here differs from that of the %s. %s",
                what,
                differing[0],
                _CURES[what],
            )
