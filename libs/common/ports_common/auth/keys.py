"""The kinds of bearer key, and the scopes that they carry."""

import hashlib
import secrets
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

HINT_CHARACTERS = 11


class Scope(StrEnum):
    AGENTS_RUN = "agents:run"
    RUNS_READ = "runs:read"
    KB_READ = "kb:read"
    KB_WRITE = "kb:write"
    AGENTS_WRITE = "agents:write"
    APPROVALS_DECIDE = "approvals:decide"
    TOOLS_SERVE = "tools:serve"
    DATA_READ = "data:read"
    DATA_RUN = "data:run"
    REPORTS_READ = "reports:read"
    ADMIN = "admin"


DEFAULT_SCOPES = (Scope.AGENTS_RUN, Scope.RUNS_READ, Scope.KB_READ)


class KeyKind(StrEnum):
    """Each value is the prefix of that kind of key."""

    WORKSPACE = "eli_sk_"
    USER = "eli_uk_"
    OPERATOR = "eli_ok_"
    END_USER = "eli_et_"


@dataclass(frozen=True)
class NewKey:
    """A key at the one moment when Ports knows it. Only its hash and hint are stored."""

    secret: str = field(repr=False)

    @classmethod
    def generate(cls, kind: KeyKind) -> Self:
        return cls(kind + secrets.token_urlsafe(32))

    @property
    def hash(self) -> bytes:
        return hash_key(self.secret)

    @property
    def hint(self) -> str:
        return self.secret[:HINT_CHARACTERS]


def hash_key(secret: str) -> bytes:
    # A key holds 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()
