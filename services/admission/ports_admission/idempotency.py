"""Idempotency keys. A key is stored with the hash of its request, so the hash of a request must never change."""

import hashlib
from typing import NamedTuple

from ports_common.auth.callers import Caller
from ports_common.base.errors import Refusal
from ports_common.base.text import dump_json

MAX_KEY_CHARACTERS = 255


class Replay(NamedTuple):
    key: str
    request_hash: bytes

    def columns(self) -> dict[str, str]:
        return {"idempotency_key": self.key, "request_hash": f"\\x{self.request_hash.hex()}"}


def replay_of(caller: Caller, key: str, request: object) -> Replay | None:
    """Leave defaults out of `request`, so that a field which a later release adds changes no hash."""
    if not key:
        return None
    if len(key) > MAX_KEY_CHARACTERS:
        raise Refusal("invalid_request", f"An idempotency key may have {MAX_KEY_CHARACTERS} characters.")
    if caller.end_user:
        # End users choose their own keys, and must be unable to occupy or detect each other's.
        key = dump_json([caller.end_user.subject, key])
    return Replay(key, hashlib.sha256(dump_json(request).encode()).digest())
