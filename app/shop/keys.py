"""Who is calling, and what they may do."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from app.errors import ForbiddenError, UnauthorizedError
from app.settings import Settings

Role = Literal["public", "read", "write", "admin"]
RANKS = {role: rank for rank, role in enumerate(get_args(Role))}
ADMIN_KEY_FILE = "admin.key"


class Caller(NamedTuple):
    role: Role

    def require(self, role: Role) -> None:
        if RANKS[self.role] < RANKS[role]:
            raise ForbiddenError(
                f"This needs a key with the role {role} or above; this key's is {self.role}."
            )


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._callers = {_digest(admin_key(settings).encode()): Caller("admin")}

    def caller(self, key: bytes | None) -> Caller:
        # Looked up by digest, so that the time taken tells nothing about the key.
        caller = self._callers.get(_digest(key)) if key else None
        if caller is None:
            raise UnauthorizedError("Send a valid key as `Authorization: Bearer KEY` or as `X-API-Key: KEY`.")
        return caller


def admin_key(settings: Settings) -> str:
    if settings.api_key:
        return settings.api_key.get_secret_value().strip()
    return kept_secret(settings.data_dir / ADMIN_KEY_FILE)


def kept_secret(path: Path) -> str:
    """The file's text. A missing file is made with mode 0600, whole and once, whoever else tries."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_hex(24), file=draft, flush=True)
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    return path.read_text().strip()


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
