"""The shop's secret, from which every signing and digest key is derived. It is never in the database."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from app.errors import ConflictError
from app.settings import Settings
from app.storage import documents
from app.storage.database import Connection

SECRET_FILE = "secret.key"
_TOPIC, _NAME = "secret", "fingerprint"


class Secret:
    def __init__(self, settings: Settings) -> None:
        self._given, self._file = settings.secret, settings.data_dir / SECRET_FILE

    def sign(self, purpose: str, text: str) -> str:
        return hmac.digest(self._key, f"{purpose}\0{text}".encode(), "sha256").hex()

    def verifies(self, purpose: str, text: str, signature: str) -> bool:
        return hmac.compare_digest(self.sign(purpose, text).encode(), signature.encode())

    def check(self, connection: Connection) -> None:
        """Refuses a database that is tied to another secret."""
        tied_to = documents.read(connection, _TOPIC).get(_NAME)
        if tied_to and not ((self._given or self._file.exists()) and self.verifies(_NAME, "", tied_to)):
            raise ConflictError(
                "The database's validity sets and public keys were made with another secret. "
                f"Set NEXTPICK_SECRET to it, or restore {SECRET_FILE} in the data folder; "
                "if it is lost, run `nextpick keys forget-secret`."
            )

    def tie(self, connection: Connection) -> None:
        """Called in the logged write that first stores something which depends on the secret."""
        self.check(connection)
        documents.put(connection, _TOPIC, _NAME, self.sign(_NAME, ""))

    @staticmethod
    def untie(connection: Connection) -> None:
        documents.remove(connection, _TOPIC, _NAME)

    @cached_property
    def _key(self) -> bytes:
        return (self._given.get_secret_value().strip() if self._given else kept_secret(self._file)).encode()


def kept_secret(path: Path) -> str:
    """The file's text. A missing file is made with mode 0600, whole and once, whoever else tries."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_hex(24), file=draft, flush=True)
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    if not (text := path.read_text().strip()):
        raise ConflictError(f"{path} is empty. Restore it, or delete it to have a new one made.")
    return text
