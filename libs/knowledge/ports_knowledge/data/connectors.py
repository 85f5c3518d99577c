"""Connects to a workspace's own Postgres, with nothing taken from this process's environment or files."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, TypeAlias, cast
from urllib.parse import parse_qsl, unquote, urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute
from pydantic import Field

from ports_common.base.egress import EgressGuard
from ports_common.base.errors import Refusal
from ports_common.base.shapes import InputShape
from ports_common.base.text import clean_text, shorten
from ports_common.database.url_options import SslMode, UrlOptions
from ports_knowledge.data.screen import ScreeningLoop

if TYPE_CHECKING:
    Session: TypeAlias = asyncpg.Connection[asyncpg.Record]

CONNECT_TIMEOUT_SECONDS = 10
DEFAULT_PORT = 5432
MAX_MESSAGE_CHARACTERS = 500
# A connector has one host and the name `ports`, and either way of starting TLS protects it alike.
IGNORED_OPTIONS = {"application_name", "sslnegotiation", "target_session_attrs"}


class ConnectorRequest(InputShape):
    url: str = Field(max_length=4000, repr=False)
    """`postgresql://user:password@host:port/database`, with its host's options. The password is never read back."""
    ca_certificate: str | None = Field(default=None, max_length=500_000)
    """PEM certificates to trust in place of the public authorities, and of any file that `sslrootcert` names."""


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    database: str
    username: str
    password: str = field(repr=False)
    ssl_mode: SslMode
    ca_certificate: str | None
    channel_binding: bool = False
    server_options: str | None = None

    @classmethod
    def of(cls, request: ConnectorRequest) -> Self:
        try:
            url = urlsplit(request.url.strip())
            host, port = unquote(url.hostname or ""), url.port or DEFAULT_PORT
        except ValueError:
            raise _bad_url("it needs one host and a numeric port. Percent-encode the password") from None
        given = dict(parse_qsl(url.query, keep_blank_values=True))
        username, password, database = unquote(url.username or ""), unquote(url.password or ""), unquote(url.path[1:])
        if url.scheme not in ("postgres", "postgresql") or url.fragment or not username:
            raise _bad_url(
                "write it as postgresql://user:password@host:port/database, with the password percent-encoded"
            )
        if not host or host[0] in "/@" or "," in host:
            raise _bad_url("it needs one host name or address; a Unix socket is not allowed")
        if "\0" in host + username + password + database + given.get("options", ""):
            raise _bad_url("it holds a NUL character")
        certificate = request.ca_certificate or None
        options = _read_options(given, has_authority=bool(certificate))
        return cls(
            host,
            port,
            database or username,
            username,
            password,
            _ssl_mode(options, has_authority=bool(certificate)),
            certificate,
            options.channel_binding,
            options.others.get("options") or None,
        )


def _read_options(given: dict[str, str], *, has_authority: bool) -> UrlOptions:
    try:
        options = UrlOptions.of(given, has_authority=has_authority)
    except ValueError as error:
        raise _bad_url(str(error)) from None
    if given.get("sslrootcert", "system") != "system" and not has_authority:
        raise _bad_url("sslrootcert names a file, which Ports cannot read; send its text as caCertificate")
    if unknown := sorted(options.others.keys() - IGNORED_OPTIONS - {"options", "sslrootcert"}):
        raise _bad_url(f"the option {shorten(clean_text(unknown[0]), 40)} is not allowed")
    return options


def _ssl_mode(options: UrlOptions, *, has_authority: bool) -> SslMode:
    if not has_authority:
        return "prefer" if options.ssl_mode == "allow" else options.ssl_mode
    if options.system_roots or options.ssl_mode == "disable":
        raise Refusal("invalid_request", "caCertificate: it contradicts sslrootcert=system and sslmode=disable")
    # As in libpq, an authority that is given is checked.
    return "verify-full" if options.ssl_mode == "verify-full" else "verify-ca"


def _bad_url(problem: str) -> Refusal:
    return Refusal("invalid_request", f"url: {problem}.")


def _tls_context(target: Target) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = target.ssl_mode == "verify-full"
    if not target.ssl_mode.startswith("verify"):
        context.verify_mode = ssl.CERT_NONE
    elif target.ca_certificate:
        try:
            context.load_verify_locations(cadata=target.ca_certificate)
        except (ssl.SSLError, TypeError):
            raise Refusal("invalid_request", "caCertificate: it is not a certificate in PEM form") from None
    else:
        context.load_default_certs()
    return context


@asynccontextmanager
async def connect(egress: EgressGuard, target: Target) -> AsyncIterator["Session"]:
    """Every failure, within the block too, is a Refusal. Given nonsense, the driver raises errors of every kind."""
    tls = None if target.ssl_mode == "disable" else await asyncio.to_thread(_tls_context, target)
    bound_password = target.password if target.channel_binding else None
    loop = ScreeningLoop(target.host, tls, tls_required=target.ssl_mode != "prefer", bound_password=bound_password)
    session = None
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            session = await _open(loop, await egress.resolve(target.host, target.port), target)
        yield session
    except Refusal:
        raise
    except Exception as error:
        what = "Cannot connect to the database" if session is None else "The query failed"
        raise Refusal("invalid_request", f"{what}: {loop.fault or _describe(error)}") from None
    finally:
        if session is not None:
            session.terminate()
        loop.disconnect()


async def _open(loop: ScreeningLoop, addresses: list[str], target: Target) -> "Session":
    options = {"options": target.server_options} if target.server_options else {}
    # The driver reads a PG* variable, or a file in the home folder, for each of these that is left out.
    return await asyncpg.connect(
        loop=cast(asyncio.AbstractEventLoop, loop),
        host=addresses,
        port=target.port,
        user=target.username,
        password=target.password,
        database=target.database,
        ssl=False,
        direct_tls=False,
        target_session_attrs=SessionAttribute.any,
        krbsrvname="postgres",
        gsslib="gssapi",
        statement_cache_size=0,
        server_settings={"application_name": "ports", **options},
    )


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    # Without Postgres's DETAIL, which can quote rows.
    return shorten(clean_text(str(error).partition("\n")[0] or type(error).__name__), MAX_MESSAGE_CHARACTERS)
