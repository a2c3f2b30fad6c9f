"""Who is calling, and what they may do."""

import hashlib
import secrets
import threading
from typing import Annotated, Any, Literal, NamedTuple, Self, TypedDict, get_args

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from app.errors import ConflictError, ForbiddenError, NotFoundError, UnauthorizedError, UnavailableError
from app.records import ID_PATTERN, Id, format_time, now
from app.settings import Settings
from app.shop.secret import Secret, kept_secret
from app.state.fields import ALWAYS_THERE
from app.state.replica import Draft, Replica
from app.storage import documents

Role = Literal["public", "read", "write", "admin"]
RANKS = {role: rank for rank, role in enumerate(get_args(Role))}
ADMIN_KEY_FILE = "admin.key"
MOST_KEYS = 1000
PUBLIC_FIELDS = ["title", "description", "categories", "url", "image_url"]
PUBLIC_RATE_LIMIT = 20.0
_TOPIC = "keys"


class Caller(NamedTuple):
    role: Role
    key_id: str = ""
    rate_limit: float | None = None
    # The rest is for public keys. The last two belong to one request.
    fields: frozenset[str] = frozenset()
    address: str = ""
    signature: str = ""

    @property
    def account(self) -> str:
        """Whose allowance a request spends: one visitor must not use up that of all the others."""
        return f"{self.key_id} {self.address}"

    def require(self, role: Role) -> None:
        if RANKS[self.role] < RANKS[role]:
            raise ForbiddenError(
                f"This needs a key with the role {role} or above; this key's is {self.role}."
            )


class NewKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: Role
    name: Annotated[str, StringConstraints(max_length=100, pattern=ID_PATTERN)] = Field(
        "", description="What the key is for."
    )
    fields: Annotated[list[Id], Field(max_length=200)] | None = Field(
        None,
        description="For a public key: the item fields and attributes that it may see, filter and boost by. "
        f"By default {', '.join(PUBLIC_FIELDS)}.",
    )
    rate_limit: Annotated[float, Field(strict=True, ge=0.1, le=1e6)] | None = Field(
        None,
        description=f"Requests a second. For a public key it counts for each client address, and is "
        f"{PUBLIC_RATE_LIMIT:g} by default; other keys have none by default.",
    )

    @model_validator(mode="after")
    def _only_public_keys_have_fields(self) -> Self:
        if self.fields is not None and self.role != "public":
            raise ValueError("Only a public key has `fields`; the others see every field. Leave it out")
        return self


class KeyFacts(TypedDict):
    key_id: str
    name: str
    role: Role
    fields: list[str] | None
    rate_limit: float | None
    created_at: str | None


class CreatedKey(KeyFacts):
    """`key` and `signing_secret` are shown this once."""

    key: str
    signing_secret: str | None


class Keys:
    """Only digests are stored. Keys are long and random, so a slow hash would add nothing."""

    def __init__(self, replica: Replica, secret: Secret) -> None:
        self._replica, self._secret = replica, secret
        self._first_admin: dict[bytes, Caller] = {}
        self._callers: dict[bytes, Caller] = {}
        self._edition = -1
        self._is_unreadable = False
        self._lock = threading.Lock()

    def open(self) -> None:
        """Gets ready to tell callers apart."""
        key = admin_key(self._replica.settings)
        # Its id changes with the key, which ends the console sessions begun with the old one.
        self._first_admin = {_digest(key.encode()): Caller("admin", self._secret.sign("admin", key)[:16])}
        self.refresh()

    @property
    def is_behind(self) -> bool:
        return self._edition != self._replica.edition(_TOPIC) and not self._is_unreadable

    def refresh(self) -> None:
        with self._lock:
            if (edition := self._replica.edition(_TOPIC)) == self._edition:
                return
            try:
                stored = self._stored()
            except UnavailableError:
                # The change may have been a revocation, so no stored key counts until it is read.
                self._callers, self._is_unreadable = self._first_admin, True
                raise
            self._callers = self._first_admin | {
                bytes.fromhex(key["digest"]): Caller(
                    key["role"], key_id, key["rate_limit"], ALWAYS_THERE.union(key["fields"] or ())
                )
                for key_id, key in stored.items()
            }
            self._edition, self._is_unreadable = edition, False

    def caller(self, key: bytes | None) -> Caller:
        # Looked up by digest, so that the time taken tells nothing about the key.
        caller = self._callers.get(_digest(key)) if key else None
        if caller is not None:
            return caller
        if key and self._is_unreadable:
            raise UnavailableError("The keys cannot be read from the database just now. Try again shortly.")
        raise UnauthorizedError("Send a valid key as `Authorization: Bearer KEY` or as `X-API-Key: KEY`.")

    def by_id(self, key_id: str) -> Caller | None:
        return next((caller for caller in self._callers.values() if caller.key_id == key_id), None)

    def signing_secret(self, key_id: str) -> str:
        """Each public key has its own, so the shop's backend never holds the secret of the validity sets."""
        return self._secret.sign("customers", key_id)

    def listing(self) -> list[KeyFacts]:
        stored = sorted(self._stored().items(), key=lambda entry: entry[1]["created_at"])
        return [_facts(key_id, key) for key_id, key in stored]

    def create(self, new: NewKey) -> CreatedKey:
        key_id, key = secrets.token_hex(6), f"np_{new.role}_{secrets.token_hex(24)}"
        is_public = new.role == "public"
        defaults = {"fields": PUBLIC_FIELDS, "rate_limit": PUBLIC_RATE_LIMIT} if is_public else {}
        stored = new.model_dump() | defaults | new.model_dump(exclude_none=True)
        stored |= {"digest": _digest(key.encode()).hex(), "created_at": now()}
        with self._replica.write() as draft:
            if len(documents.read(draft.connection, _TOPIC)) >= MOST_KEYS:
                raise ConflictError(f"A shop may have {MOST_KEYS:,} keys. Revoke some.")
            if is_public:
                self._secret.tie(draft.connection)
            documents.put(draft.connection, _TOPIC, key_id, stored)
            draft.change.topics.append(_TOPIC)
        signing_secret = self.signing_secret(key_id) if is_public else None
        return {**_facts(key_id, stored), "key": key, "signing_secret": signing_secret}

    def revoke(self, key_id: str) -> None:
        with self._replica.write() as draft:
            if not documents.remove(draft.connection, _TOPIC, key_id):
                raise NotFoundError("There is no such key. List the keys to find its key_id.", field="key_id")
            draft.change.topics.append(_TOPIC)

    def revoke_public(self, draft: Draft) -> int:
        stored = documents.read(draft.connection, _TOPIC)
        public = [key_id for key_id, key in stored.items() if key["role"] == "public"]
        draft.change.topics.append(_TOPIC)
        return sum(documents.remove(draft.connection, _TOPIC, key_id) for key_id in public)

    def _stored(self) -> dict[str, Any]:
        with self._replica.database.read() as connection:
            return documents.read(connection, _TOPIC)


def admin_key(settings: Settings) -> str:
    if settings.api_key:
        return settings.api_key.get_secret_value().strip()
    return kept_secret(settings.data_dir / ADMIN_KEY_FILE)


def _facts(key_id: str, key: dict[str, Any]) -> KeyFacts:
    return {
        "key_id": key_id,
        "name": key["name"],
        "role": key["role"],
        "fields": key["fields"],
        "rate_limit": key["rate_limit"],
        "created_at": format_time(key["created_at"]),
    }


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
