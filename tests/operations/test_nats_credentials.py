"""A service signs in to a NATS server in operator mode with a `.creds` file."""

import base64
import json
import os

import nkeys

from ports_common.base.settings import ServiceSettings
from ports_common.service.bus import Bus
from tests.support.servers import local_nats
from tests.support.waiting import eventually


def key_pair(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def token(issuer, subject, kind, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=")

    payload = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1, "name": kind}
    signed = (
        part({"typ": "JWT", "alg": "ed25519-nkey"})
        + b"."
        + part(payload | {"nats": {"type": kind, "version": 2, **claims}})
    )
    return (signed + b"." + part(issuer.sign(signed))).decode()


async def test_the_bus_connects_with_the_file_and_not_without(tmp_path, caplog):
    operator, account, user = map(
        key_pair, (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    )
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    credentials = tmp_path / "ports.creds"
    credentials.write_text(
        f"-----BEGIN NATS USER JWT-----\n{token(account, user, 'user', **unlimited)}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    async with local_nats(tmp_path) as (server, _):
        accounts = {account.public_key.decode(): token(operator, account, "account", limits=unlimited | {"conn": -1})}
        config = {"operator": token(operator, operator, "operator"), "resolver": "MEMORY", "resolver_preload": accounts}
        (server.child.cwd / "nats.conf").write_text(json.dumps({"listen": server.address, **config}))
        await server.restart()

        anonymous = ServiceSettings(database_url="unused", nats_url=f"nats://{server.address}")
        async with Bus.open(anonymous.model_copy(update={"nats_credentials_file": credentials}), "test") as bus:
            await eventually(lambda: bus.client.is_connected)
        async with Bus.open(anonymous, "test") as bus:
            await eventually(lambda: "Authorization Violation" in caplog.text)
            assert not bus.client.is_connected
