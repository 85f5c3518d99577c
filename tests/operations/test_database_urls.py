"""URLs as managed hosts give them, for Ports' own database and for connectors. None gets less than it asks for."""

import asyncio
import ssl
import struct
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from ports_cli.operator.backup.owner import owner_session
from ports_cli.operator.commands.db import _provision
from ports_common.base.egress import EgressGuard
from ports_common.base.errors import Refusal, StartupError
from ports_common.base.secret_box import SecretBox
from ports_common.base.settings import OutboundSettings
from ports_common.database import schema, url_options
from ports_knowledge.data import connectors
from ports_knowledge.store.connectors import get_target, put_connector
from tests.deploy.managed import certificate, managed_postgres
from tests.faults.rig import through
from tests.support.servers import open_database

LOOPBACK = EgressGuard([ip_network("127.0.0.0/8")])
ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
REFUSED = (Refusal, StartupError)


@dataclass
class Host:
    """Its certificate is for `localhost`, and `url` says 127.0.0.1."""

    url: str
    authority: Path
    stranger: Path

    @property
    def named_url(self):
        return self.url.replace("127.0.0.1", "localhost")


@pytest.fixture(scope="module")
async def host():
    own, other = certificate("localhost"), certificate("localhost")
    with tempfile.TemporaryDirectory(prefix="ports-urls-") as name:
        folder = Path(name)
        folder.chmod(0o711)
        (folder / "own.pem").write_text(own.pem)
        (folder / "other.pem").write_text(other.pem + other.key)
        async with managed_postgres(folder, own) as (url, _):
            yield Host(url, folder / "own.pem", folder / "other.pem")


@pytest.fixture(params=["own", "connector"])
def ask(request):
    async def ask(url, authority=None, statement=ENCRYPTED):
        if request.param == "own":
            session = await schema.connect_to(url + (f"&sslrootcert={authority}" if authority else ""))
            try:
                return await session.fetchval(statement)
            finally:
                await session.close()
        pem = authority and authority.read_text().partition("-----BEGIN PRIVATE")[0]
        target = connectors.Target.of(connectors.ConnectorRequest(url=url, ca_certificate=pem))
        async with connectors.connect(LOOPBACK, target) as session:
            return await session.fetchval(statement)

    return ask


@pytest.mark.parametrize(
    "options",
    [
        "sslmode=require&channel_binding=require",
        "channel_binding=require",
        "channel_binding=prefer&gssencmode=disable&connect_timeout=10&keepalives=1&keepalives_idle=30",
        "ssl=true&application_name=shop&target_session_attrs=any",
        "sslmode=require&supa=base-pooler.x&pgbouncer=true&connection_limit=1&schema=public",
    ],
)
async def test_the_usual_options_are_accepted(host, ask, options):
    assert await ask(f"{host.url.replace('postgresql:', 'postgres:')}?{options}")


async def test_options_for_the_server_reach_it(host, ask):
    assert await ask(f"{host.url}?options=-c%20search_path%3Dshop", statement="SHOW search_path") == "shop"


@pytest.mark.parametrize("mode", ["verify-ca", "require"])
async def test_a_given_authority_is_checked_without_the_host_name(host, ask, mode):
    assert await ask(f"{host.url}?sslmode={mode}", host.authority)
    with pytest.raises(REFUSED, match="certificate verify failed"):
        await ask(f"{host.url}?sslmode={mode}", host.stranger)


@pytest.mark.parametrize(
    "options",
    [
        "sslrootcert=system",
        "sslmode=require&sslrootcert=system&channel_binding=require",
        "sslmode=verify-full",
        "sslmode=verify-ca",
    ],
)
async def test_the_systems_authorities_are_trusted_only_for_the_host_name(host, ask, monkeypatch, options):
    with pytest.raises(REFUSED, match="certificate verify failed"):
        await ask(f"{host.named_url}?{options}")
    monkeypatch.setenv("SSL_CERT_FILE", str(host.authority))
    assert await ask(f"{host.named_url}?{options}")
    with pytest.raises(REFUSED, match="mismatch"):
        await ask(f"{host.url}?{options}")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("gssencmode=require", "gssencmode is not supported except as disable or prefer"),
        ("require_auth=scram-sha-256", "require_auth is not supported"),
        ("channel_binding=required", "channel_binding must be one of"),
        ("sslmode=disable&channel_binding=require", "contradicts"),
        ("sslmode=disable&sslrootcert=system", "contradicts"),
        ("sslmode=verify-ca&sslrootcert=missing.pem", "sslrootcert.*cannot read"),
    ],
)
async def test_protection_that_cannot_be_given_is_refused_by_name(host, ask, options, cause):
    with pytest.raises(REFUSED, match=cause):
        await ask(f"{host.url}?{options}")


@pytest.mark.parametrize("options", ["channel_binding=require", "ssl=true", "sslrootcert=system"])
async def test_an_option_that_needs_tls_never_falls_back_to_plain_text(database_urls, ask, options):
    with pytest.raises(REFUSED, match="rejected SSL"):
        await ask(f"{database_urls.service}?{options}")


async def test_a_service_file_that_needs_tls_never_falls_back_to_plain_text(database_urls, tmp_path, monkeypatch):
    (tmp_path / "services").write_text("[ports]\nsslmode=require\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    with pytest.raises(ConnectionError, match="rejected SSL"):
        await url_options.connect(f"{database_urls.service}?service=ports")


async def test_a_bound_login_reports_a_wrong_password(host, ask):
    with pytest.raises(REFUSED, match="password authentication failed"):
        await ask(host.url.replace("customer:", "customer:x") + "?channel_binding=require")


@asynccontextmanager
async def ending_tls(host, serve):
    """A server on loopback with a certificate of its own. Yields its URL."""
    context, sessions = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(host.stranger)

    async def accept(reader, writer):
        sessions.append(asyncio.current_task())
        with suppress(OSError):
            await reader.readexactly(8)
            writer.write(b"S")
            await writer.start_tls(context)
            await serve(reader, writer)
        writer.transport.abort()

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
        yield through(server.sockets[0].getsockname()[1], host.url)
        await asyncio.gather(*sessions)


async def test_channel_binding_notices_a_proxy_that_ends_tls(host, ask):
    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.transport.abort()

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", urlsplit(host.url).port)
        inner_writer.write(struct.pack("!II", 8, 80877103))
        await inner_reader.readexactly(1)
        await inner_writer.start_tls(ssl.create_default_context(cafile=host.authority), server_hostname="localhost")
        await asyncio.gather(pipe(reader, inner_writer), pipe(inner_reader, writer))

    async with ending_tls(host, relay) as url:
        assert await ask(f"{url}?sslmode=require")
        with pytest.raises(REFUSED, match="channel binding check failed"):
            await ask(f"{url}?sslmode=require&channel_binding=require")


@pytest.mark.parametrize(
    "login",
    [b"\0\0\0\0", b"\0\0\0\3", b"\0\0\0\5salt", b"\0\0\0\x0aSCRAM-SHA-256\0\0"],
    ids=["trust", "password", "md5", "unbound scram"],
)
async def test_a_server_that_logs_in_without_binding_is_told_nothing(host, ask, login):
    heard = []

    async def serve(reader, writer):
        [length] = struct.unpack("!I", await reader.readexactly(4))
        await reader.readexactly(length - 4)
        writer.write(b"R" + struct.pack("!I", len(login) + 4) + login)
        heard.append(await reader.read(1000))

    async with ending_tls(host, serve) as url:
        with pytest.raises(REFUSED, match="the server does not log in with it"):
            await ask(f"{url}?channel_binding=require")

    assert not any(heard)


async def test_one_url_serves_db_init_migrate_backup_and_the_services(host, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(host.authority))
    admin_url = f"{host.named_url}?sslmode=verify-full&sslrootcert=system&channel_binding=require&connect_timeout=15"

    urls = await _provision(admin_url, "ports", "öwner/pass word", "service")
    assert await schema.migrate(urls.owner) == list(schema.migrations())

    async with owner_session(urls.owner) as owner, open_database(urls.service) as database:
        await schema.check(database)
        assert await owner.fetchval(ENCRYPTED)
        assert await database.call("SELECT length($1)", "x" * 5_000_000) == [(5_000_000,)]


async def test_a_saved_connector_keeps_what_its_url_asked_for(database, workspace_id):
    url = "postgres://ann:pw@db.example/shop?channel_binding=require&options=endpoint%3Dep-1"
    target, box = (
        connectors.Target.of(connectors.ConnectorRequest(url=url)),
        SecretBox(OutboundSettings(secret_key="k" * 32)),
    )

    async with database.workspace(workspace_id) as connection:
        await put_connector(connection, box, workspace_id, "shop", target)
        saved = await get_target(connection, box, "shop")

    assert (saved.ssl_mode, saved.channel_binding, saved.server_options) == ("require", True, "endpoint=ep-1")
