"""Connects to a workspace's own Postgres, with nothing taken from this process's environment or files."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, cast, get_args
from urllib.parse import parse_qsl, unquote, urlsplit

import asyncpg
from asyncpg.connect_utils import SessionAttribute
from pydantic import Field

from ports_common.egress import EgressGuard
from ports_common.errors import Refusal
from ports_common.shapes import InputShape
from ports_common.text import clean_text, shorten
from ports_knowledge.data.screen import ScreeningLoop

if TYPE_CHECKING:
    Session: TypeAlias = asyncpg.Connection[asyncpg.Record]

SslMode = Literal["disable", "prefer", "require", "verify-full"]

CONNECT_TIMEOUT_SECONDS = 10
DEFAULT_PORT = 5432
MAX_MESSAGE_CHARACTERS = 500


class ConnectorRequest(InputShape):
    url: str = Field(max_length=4000, repr=False)
    """`postgresql://user:password@host:port/database`. The one option is `sslmode`. The password is never read back."""
    ca_certificate: str | None = Field(default=None, max_length=500_000)
    """For `sslmode=verify-full`: PEM certificates to trust in place of the public authorities."""


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    database: str
    username: str
    password: str = field(repr=False)
    ssl_mode: SslMode
    ca_certificate: str | None

    @classmethod
    def of(cls, request: ConnectorRequest) -> Self:
        try:
            url = urlsplit(request.url.strip())
            host, port = unquote(url.hostname or ""), url.port or DEFAULT_PORT
        except ValueError:
            raise _bad_url("it needs one host and a numeric port. Percent-encode the password") from None
        options = dict(parse_qsl(url.query, keep_blank_values=True))
        ssl_mode = options.pop("sslmode", "prefer")
        username, password, database = unquote(url.username or ""), unquote(url.password or ""), unquote(url.path[1:])
        if url.scheme not in ("postgres", "postgresql") or url.fragment or not username:
            raise _bad_url(
                "write it as postgresql://user:password@host:port/database, with the password percent-encoded"
            )
        if not host or host[0] in "/@" or "," in host:
            raise _bad_url("it needs one host name or address; a Unix socket is not allowed")
        if "\0" in host + username + password + database:
            raise _bad_url("it holds a NUL character")
        if options:
            raise _bad_url("the only option allowed after the ? is sslmode")
        if ssl_mode not in get_args(SslMode):
            raise _bad_url(f"sslmode must be one of {', '.join(get_args(SslMode))}")
        if request.ca_certificate and ssl_mode != "verify-full":
            raise Refusal("invalid_request", "caCertificate: it is used only with sslmode=verify-full")
        certificate = request.ca_certificate or None
        return cls(host, port, database or username, username, password, cast(SslMode, ssl_mode), certificate)


def _bad_url(problem: str) -> Refusal:
    return Refusal("invalid_request", f"url: {problem}.")


def _tls_context(target: Target) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if target.ssl_mode != "verify-full":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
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
    loop = ScreeningLoop(target.host, tls, tls_required=target.ssl_mode != "prefer")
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
        server_settings={"application_name": "ports"},
    )


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    # Without Postgres's DETAIL, which can quote rows.
    return shorten(clean_text(str(error).partition("\n")[0] or type(error).__name__), MAX_MESSAGE_CHARACTERS)
