"""Encrypts the secrets that tenants hand to Ports: server headers, connection strings and webhook secrets."""

import hashlib
import os
from contextlib import suppress
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import SecretStr

from ports_common.base.errors import Refusal
from ports_common.base.settings import OutboundSettings

NONCE_BYTES = 12


class UnreadableSecret(Refusal):
    """No key of this process opens a stored secret. The fault is the operator's, and lasts until a key is put back."""

    def __init__(self) -> None:
        super().__init__(
            "invalid_state",
            "A stored secret was encrypted with another PORTS_SECRET_KEY."
            " Save it again with its value, or have the operator put that key back.",
        )


class SecretBox:
    """AES-256-GCM. The workspace id is authenticated too, so a sealed value is useless in any other workspace."""

    def __init__(self, settings: OutboundSettings) -> None:
        self._current = _cipher(settings.secret_key) if settings.secret_key else None
        self._previous = [_cipher(key) for key in settings.previous_secret_keys]

    def seal(self, workspace_id: UUID, secret: str) -> bytes:
        if not self._current:
            raise Refusal("invalid_state", "Ports cannot store a secret until its operator sets PORTS_SECRET_KEY.")
        nonce = os.urandom(NONCE_BYTES)
        return nonce + self._current.encrypt(nonce, secret.encode(), workspace_id.bytes)

    def unseal(self, workspace_id: UUID, sealed: bytes) -> str:
        return self._open(workspace_id, sealed)[0]

    def needs_previous_key(self, workspace_id: UUID, sealed: bytes) -> bool:
        """Raises UnreadableSecret if none of them would do."""
        return self._open(workspace_id, sealed)[1] is not self._current

    def _open(self, workspace_id: UUID, sealed: bytes) -> tuple[str, AESGCM]:
        for cipher in filter(None, (self._current, *self._previous)):
            with suppress(InvalidTag, ValueError):  # the latter for a value too short to hold a nonce
                return cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], workspace_id.bytes).decode(), cipher
        raise UnreadableSecret


def _cipher(key: SecretStr) -> AESGCM:
    return AESGCM(hashlib.sha256(key.get_secret_value().encode()).digest())
