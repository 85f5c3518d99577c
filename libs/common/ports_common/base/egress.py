"""The guard that every address supplied by a tenant passes, at the moment of connecting."""

import asyncio
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

from ports_common.base.errors import Refusal

# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, compatible, translated and NAT64.
_EMBEDS_IPV4 = tuple(map(IPv6Network, ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Older Pythons call parts of this block global.
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")
# The loop's own few threads also find Postgres and the models, so a tenant's dead name server must not fill them.
_RESOLVERS = ThreadPoolExecutor(max_workers=128, thread_name_prefix="egress")


class EgressRefused(OSError):
    """Nothing was sent: the host is not one that tenants may reach."""


class EgressGuard:
    def __init__(self, allowed: Sequence[IPv4Network | IPv6Network]) -> None:
        self._allowed = allowed
        self._lookups: dict[tuple[str, int], asyncio.Future[list[Any]]] = {}

    def permits(self, address: IPv4Address | IPv6Address) -> bool:
        return any(address in network for network in self._allowed) or _is_public(address)

    def check_literal(self, host: str) -> None:
        """Only an early word about a `url` that holds an address. `resolve` decides, for names too."""
        with suppress(ValueError):
            if not self.permits(address := ip_address(host.strip("[]"))):
                advice = "an operator can allow it with PORTS_EGRESS_ALLOW"
                raise Refusal("invalid_request", f"url: {address} is not a public address; {advice}.")

    async def resolve(self, host: str, port: int) -> list[str]:
        """The permitted addresses of `host`. Connect to one of these, not to the name, which could resolve anew."""
        try:
            found = await self._look_up(host, port)
        except (socket.gaierror, UnicodeError):
            raise EgressRefused(f"the host {host} was not found") from None
        addresses = dict.fromkeys(str(entry[4][0]) for entry in found)
        if permitted := [address for address in addresses if self.permits(ip_address(address))]:
            return permitted
        raise EgressRefused(f"{host} is not a public address; an operator can allow it with PORTS_EGRESS_ALLOW")

    async def _look_up(self, host: str, port: int) -> list[Any]:
        """A lookup cannot be cancelled, so those of one host share a thread however often their callers give up."""
        if (lookup := self._lookups.get((host, port))) is None:
            ask = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
            lookup = self._lookups[host, port] = asyncio.get_running_loop().run_in_executor(_RESOLVERS, ask)
            lookup.add_done_callback(lambda _: self._lookups.pop((host, port)))
            lookup.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(lookup)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if any(address in network for network in _EMBEDS_IPV4):
        return _is_public(IPv4Address(address.packed[-4:]))
    if address.sixtofour:
        return _is_public(address.sixtofour)
    return address.is_global and address in _GLOBAL_UNICAST
