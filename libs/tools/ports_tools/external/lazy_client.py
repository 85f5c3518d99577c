"""Loads the MCP SDK when a server is first used. That takes as long as all the rest of a service's start."""

import asyncio
from typing import TYPE_CHECKING

from ports_common.base.egress import EgressGuard
from ports_common.base.secret_box import SecretBox

if TYPE_CHECKING:
    from ports_tools.external.client import ExternalClient


class LazyClient:
    def __init__(self, secrets: SecretBox, egress: EgressGuard) -> None:
        self._secrets = secrets
        self._egress = egress
        self._loading = asyncio.Lock()
        self._client: ExternalClient | None = None

    async def get(self) -> "ExternalClient":
        async with self._loading:
            self._client = self._client or await asyncio.to_thread(self._load)
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _load(self) -> "ExternalClient":
        from ports_tools.external.client import ExternalClient

        return ExternalClient(self._secrets, self._egress)
