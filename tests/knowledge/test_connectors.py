"""How a connector connects: its URL, what it takes from this process, and TLS."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ports_common.base.egress import EgressGuard
from ports_common.base.errors import Refusal
from ports_knowledge.data.connectors import ConnectorRequest, Target, connect

LOOPBACK = EgressGuard([ip_network("127.0.0.0/8")])


def target(url, **more):
    return Target.of(ConnectorRequest(url=url, **more))


async def current_user(url, **more):
    async with connect(LOOPBACK, target(url, **more)) as session:
        return await session.fetchval("SELECT current_user")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://u:hunter2@db.example/x", "postgresql://"),
        ("postgresql://db.example/x", "postgresql://user"),
        ("postgresql://u:hunter2@/x", "Unix socket"),
        ("postgresql://u:hunter2@%2Fsome%2Ffolder/x", "Unix socket"),
        ("postgresql://u:hunter2@a.example,b.example/x", "one host"),
        ("postgresql://u:hunter2/x@db.example/x", "Percent-encode"),
        ("postgresql://u:hunter2@db.example/x%00options", "NUL"),
        ("postgresql://u:hunter2@db.example/x?host=other.example", "host is not allowed"),
        ("postgresql://u:hunter2@db.example/x?passfile=file", "passfile is not allowed"),
        ("postgresql://u:hunter2@db.example/x?sslkey=file", "sslkey is not allowed"),
        ("postgresql://u:hunter2@db.example/x?sslmode=maybe", "verify-full"),
    ],
)
def test_a_url_with_anything_unsafe_is_refused_without_echoing_it(url, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        target(url)

    assert "hunter2" not in refused.value.detail


def test_a_url_is_percent_decoded():
    found = target("postgres://a%40b:p%2Fw@[2001:db8::1]:6432/my%20db?sslmode=require")

    assert found == Target("2001:db8::1", 6432, "my db", "a@b", "p/w", "require", None)


async def test_nothing_comes_from_the_environment_of_the_process(database_urls, monkeypatch, tmp_path):
    url, passfile = database_urls.service, tmp_path / "pgpass"
    password = urlsplit(url).password
    passfile.write_text(f"*:*:*:*:{password}\n")
    passfile.chmod(0o600)
    monkeypatch.setenv("PGPASSWORD", password)
    monkeypatch.setenv("PGPASSFILE", str(passfile))
    for name in ("PGSSLMODE", "PGSSLNEGOTIATION", "PGTARGETSESSIONATTRS", "PGSSLCERT", "PGGSSLIB"):
        monkeypatch.setenv(name, str(tmp_path / "nonsense"))

    assert await current_user(url) == "ports_service"
    with pytest.raises(Refusal, match="password authentication failed"):
        await current_user(url.replace(f":{password}", ""))


async def test_a_connector_that_cannot_connect_is_not_saved(kb, database_urls):
    detail = await kb.refusal("PUT", "/connectors/shop", json={"url": f"{database_urls.service}?sslmode=require"})

    assert "rejected SSL" in detail
    assert (await kb.get("/connectors"))["items"] == []


async def test_a_port_that_is_not_postgres_is_refused(kb):
    url = f"postgresql://reader:secret@{urlsplit(kb.tenant.cluster.url).netloc}/shop"

    assert "Cannot connect" in await kb.refusal("PUT", "/connectors/shop", json={"url": url})


@pytest.fixture
async def behind_tls(database_urls, tmp_path):
    """Postgres behind a proxy with a certificate for localhost: its URL with `{}` for the host, and the PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem, chain = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM), tmp_path / "chain.pem"
    plain = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    chain.write_bytes(pem + key.private_bytes(*plain))
    context, postgres = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), urlsplit(database_urls.service)
    context.load_cert_chain(chain)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.transport.abort()

    async def serve(reader, writer):
        sessions.append(asyncio.current_task())
        with suppress(OSError):
            await reader.readexactly(8)
            writer.write(b"S")
            await writer.start_tls(context)
            inner_reader, inner_writer = await asyncio.open_connection(postgres.hostname, postgres.port)
            await asyncio.gather(pipe(reader, inner_writer), pipe(inner_reader, writer))

    sessions = []
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        yield f"postgresql://{postgres.username}:{postgres.password}@{{}}:{port}{postgres.path}", pem.decode()
        await asyncio.gather(*sessions)


async def test_verify_full_checks_the_certificate_against_the_host_name(kb, behind_tls):
    url, pem = behind_tls
    verified = url + "?sslmode=verify-full"

    assert await current_user(url.format("127.0.0.1")) == "ports_service"
    await kb.send("PUT", "/connectors/shop", json={"url": verified.format("localhost"), "caCertificate": pem})
    with pytest.raises(Refusal, match="mismatch"):
        await current_user(verified.format("127.0.0.1"), ca_certificate=pem)
    with pytest.raises(Refusal, match="certificate verify failed"):
        await current_user(verified.format("localhost"))
