"""Postgres and NATS as a provider offers them: TLS only, no superuser, and a credentials file."""

import base64
import json
import os
import secrets
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

import asyncpg
import nkeys
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ports_cli.loopback import Reservations
from ports_cli.stack import binaries
from ports_cli.stack.nats import prepare_nats
from tests.support.processes import Process
from tests.support.servers import local_postgres


class Certificate(NamedTuple):
    pem: str
    key: str


def certificate(*names):
    """Signed by itself, so it is its own authority. Without names it is for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(8))])
    hosts = [x509.DNSName(name) for name in names] or [x509.IPAddress(ip_address("127.0.0.1"))]
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
    )
    signed = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Certificate(signed.public_bytes(pem).decode(), private.decode())


@asynccontextmanager
async def managed_postgres(folder, tls):
    """Yields the URL of a role that may only create roles and databases, and the superuser's for inspecting."""
    async with local_postgres(folder) as (postgres, superuser_url):
        password = secrets.token_hex(16)
        superuser = await asyncpg.connect(superuser_url)
        await superuser.execute(f"CREATE ROLE customer LOGIN CREATEROLE CREATEDB PASSWORD '{password}'")
        await superuser.execute("ALTER SYSTEM SET ssl = on")
        await superuser.close()
        data = postgres.child.cwd
        rules = "host all postgres 127.0.0.1/32 scram-sha-256\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
        for name, text in {"server.crt": tls.pem, "server.key": tls.key, "pg_hba.conf": rules}.items():
            (data / name).write_text(text)
            (data / name).chmod(0o600)
            os.chown(data / name, data.stat().st_uid, -1)
        await postgres.restart()
        yield f"postgresql://customer:{password}@{postgres.address}/postgres", superuser_url


def _jwt(issuer, subject, **claims):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iat": int(time.time()), "iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, {**body, "nats": {**claims, "version": 2}})
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encode(issuer.sign(signed))).decode()


@asynccontextmanager
async def managed_nats(folder, tls):
    """Yields the URL and the text of a credentials file."""
    kinds = nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER
    operator, system, account, user = (nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind)) for kind in kinds)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "mem_storage", "streams", "consumer"), -1)
    credentials = (
        f"-----BEGIN NATS USER JWT-----\n{_jwt(account, user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    with Reservations() as reservations:
        port = reservations.reserve()
        child = prepare_nats(
            await binaries.nats_program(), folder / "nats", folder / "nats.log", port=port, password=""
        )
        config = {
            "listen": f"127.0.0.1:{port}",
            "tls": {"cert_file": "tls.crt", "key_file": "tls.key"},
            "jetstream": {"store_dir": "."},
            "operator": _jwt(operator, operator, type="operator"),
            "system_account": system.public_key.decode(),
            "resolver": "MEMORY",
            "resolver_preload": {
                system.public_key.decode(): _jwt(operator, system, type="account"),
                account.public_key.decode(): _jwt(operator, account, type="account", limits=limits),
            },
        }
        for name, text in {"nats.conf": json.dumps(config, indent=2), "tls.crt": tls.pem, "tls.key": tls.key}.items():
            (child.cwd / name).write_text(text)
        nats = Process(child, port)
        try:
            await nats.start()
            yield f"tls://{nats.address}", credentials
        finally:
            await nats.close()
