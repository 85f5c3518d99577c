"""Reads the options of a Postgres URL as managed hosts write them, and connects with no less protection than it asks.

asyncpg sends each option that it does not know to the server as a setting, after it has logged in. So an option that
promises protection is honoured or refused here, before any password is sent.
"""

import asyncio
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, cast, get_args
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import asyncpg

from ports_common.database.channel_binding import BindingLoop

if TYPE_CHECKING:
    Session: TypeAlias = asyncpg.Connection[asyncpg.Record]

SslMode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]

CONNECT_TIMEOUT_SECONDS = 5

# They tune another client's sockets or pool, and protect nothing.
_IGNORED = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("fallback_application_name", "load_balance_hosts", "sslcompression", "sslsni"),
    *("connection_limit", "pgbouncer", "pool_timeout", "statement_cache_size", "supa", "uselibpqcompat"),
}
# Ports has none of these, so each is accepted only with a value that demands nothing.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "require_auth": (),
    "requirepeer": (),
    "schema": ("public",),
    "sslaccept": ("accept_invalid_certs",),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
}
# What libpq, too, takes from the environment when the URL is silent.
_VARIABLES = {
    "channel_binding": "PGCHANNELBINDING",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "sslcrl": "PGSSLCRL",
}


@dataclass(frozen=True)
class UrlOptions:
    ssl_mode: SslMode
    # The server must have a certificate for its host name from an authority that this machine trusts.
    system_roots: bool
    channel_binding: bool
    connect_seconds: float
    # Those that are not interpreted here.
    others: dict[str, str]

    @classmethod
    def of(cls, given: Mapping[str, str], *, has_authority: bool) -> Self:
        """Raises ValueError, whose message holds no value from the URL."""
        options = {name: value for name, value in given.items() if name not in _IGNORED}
        for name, harmless in _UNSUPPORTED.items():
            if (value := options.pop(name, "")) and value not in harmless:
                but = f" except as {' or '.join(harmless)}" if harmless else ""
                raise ValueError(f"the option {name} is not supported{but}")
        binding = _choice(options, "channel_binding", "prefer", "disable", "require") == "require"
        tls = _choice(options, "ssl", "false", "0", "true", "1", "require") not in ("false", "0")
        tls |= _choice(options, "requiressl", "0", "1") == "1"
        mode = _choice(options, "sslmode", "prefer", *(mode for mode in get_args(SslMode) if mode != "prefer"))
        system = options.get("sslrootcert") == "system"
        if mode == "disable" and (binding or tls or system):
            raise ValueError("sslmode=disable contradicts an option that needs TLS")
        # Anybody can get a certificate from a public authority, so there only the host name proves anything.
        if system := system or (mode.startswith("verify") and not has_authority):
            mode = "verify-full"
            options.pop("sslrootcert", None)
        elif mode in ("allow", "prefer") and (binding or tls):
            mode = "require"
        if not (seconds := options.pop("connect_timeout", "0")).isdecimal():
            raise ValueError("connect_timeout must be a number of seconds")
        return cls(cast(SslMode, mode), system, binding, int(seconds) or CONNECT_TIMEOUT_SECONDS, options)


def _choice(options: dict[str, str], name: str, default: str, *others: str) -> str:
    if (value := options.pop(name, "") or default) not in (default, *others):
        raise ValueError(f"{name} must be one of {', '.join((default, *others))}")
    return value


def names_a_pooler(url: str) -> bool:
    return "pgbouncer=true" in url.partition("?")[2].split("&")


async def connect(url: str, **arguments: Any) -> "Session":
    """For Ports' own database. The arguments are asyncpg's, and a URL that cannot be used raises ValueError."""
    address, _, query = url.partition("?")
    given = {name: os.environ[variable] for name, variable in _VARIABLES.items() if os.environ.get(variable)}
    given |= dict(parse_qsl(query))
    options = UrlOptions.of(given, has_authority="sslrootcert" in given or _has_own_authority())
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        if options.ssl_mode not in ("disable", "allow", "prefer") and name in options.others:
            _check_readable(name, options.others[name])
    if options.ssl_mode != "prefer" or "sslmode" in given:  # otherwise a service file may ask for more
        arguments["ssl"] = options.ssl_mode
    if options.system_roots:
        arguments["ssl"] = await asyncio.to_thread(_trusting_the_system, options.others)
    arguments |= {"dsn": f"{address}?{urlencode(options.others)}", "timeout": options.connect_seconds}
    if not options.channel_binding:
        return cast("Session", await asyncpg.connect(**arguments))
    password = unquote(urlsplit(url).password or "") or given.get("password") or os.environ.get("PGPASSWORD")
    if not password:
        raise ValueError("channel_binding=require needs the password in the URL or in PGPASSWORD")
    return await _connect_bound(BindingLoop(password), arguments)


async def _connect_bound(loop: BindingLoop, arguments: Mapping[str, Any]) -> "Session":
    try:
        # The driver gets no password, so that it has none to give away.
        session: Session = await asyncpg.connect(**{**arguments, "loop": loop, "password": "", "direct_tls": False})
    except (OSError, asyncpg.PostgresError):
        if loop.login and loop.login.fault:
            raise ConnectionError(loop.login.fault) from None
        raise
    if not (loop.login and loop.login.done):
        session.terminate()
        raise ValueError("channel binding is required, but this version of asyncpg went around it")
    return session


def _has_own_authority() -> bool:
    try:
        return (Path.home() / ".postgresql" / "root.crt").exists()
    except (RuntimeError, OSError):  # a container's user may have no home
        return False


def _check_readable(name: str, file: str) -> None:
    if not os.access(file, os.R_OK):
        raise ValueError(f"{name}: cannot read {file}")


def _trusting_the_system(options: Mapping[str, str]) -> ssl.SSLContext:
    """Given a context, asyncpg ignores the URL's other TLS options, so they are applied here."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    context.set_alpn_protocols(["postgresql"])
    if "sslcert" in options:
        context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
    if "sslcrl" in options:
        context.load_verify_locations(options["sslcrl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    for name, bound in (
        ("ssl_min_protocol_version", "minimum_version"),
        ("ssl_max_protocol_version", "maximum_version"),
    ):
        if name in options:
            if options[name] not in ("TLSv1.2", "TLSv1.3"):
                raise ValueError(f"{name} must be TLSv1.2 or TLSv1.3")
            setattr(context, bound, ssl.TLSVersion[options[name].replace(".", "_")])
    return context
