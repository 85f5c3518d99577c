"""Chooses the checks that apply to a service, and carries on past those that fail."""

import os
from collections.abc import AsyncIterator

import asyncpg
from pydantic import SecretStr

from ports_cli.data_folder import DataFolder
from ports_cli.loopback import HOST
from ports_cli.operator.doctor import configuration, peers, postgres, secret_key
from ports_cli.operator.doctor.finding import Finding
from ports_cli.operator.operating import running_stack
from ports_common.base.errors import StartupError, Unavailable
from ports_common.base.settings import ModelSettings, OutboundSettings, ServiceSettings
from ports_common.database import schema
from ports_common.database.pool import Database
from ports_gateway.settings import GatewaySettings

USE_NATS = ("admission", "streamer", "worker")


async def examine(service: str | None) -> AsyncIterator[Finding]:
    """What `service` needs under this process's variables. With none: a worker's needs, or the running stack's."""
    for finding in configuration.check_variable_names(os.environ):
        yield finding
    if not service and not os.environ.get("PORTS_DATABASE_URL"):
        checks = _examine_stack()
    else:
        checks = _examine_service(service or "worker")
    async for finding in checks:
        yield finding


async def _examine_service(service: str) -> AsyncIterator[Finding]:
    try:
        settings = configuration.SETTINGS[service].load()
    except StartupError as error:
        yield Finding("settings", "failed", str(error))
        return
    yield Finding("settings", "ok", f"valid for the {service} service")
    async for finding in _database(settings):
        yield finding
    if service in USE_NATS:
        yield await peers.check_nats(settings)
    if isinstance(settings, ModelSettings):
        yield await configuration.check_models(settings, calls_them=service != "gateway")
    if isinstance(settings, GatewaySettings):
        async for finding in _behind_gateway(settings):
            yield finding


async def _examine_stack() -> AsyncIterator[Finding]:
    stack, kept = running_stack(), DataFolder.find().kept()
    settings = GatewaySettings(
        database_url=SecretStr(stack.database_url),
        nats_url=SecretStr(stack.nats_url),
        secret_key=SecretStr(os.environ.get("PORTS_SECRET_KEY") or kept.secret_key),
        admission_address=stack.grpc["admission"],
        streamer_address=stack.grpc["streamer"],
        mcp_url=f"http://{HOST}:{kept.ports['mcp']}",
    )
    async for finding in _database(settings):
        yield finding
    yield await peers.check_nats(settings)
    async for finding in _behind_gateway(settings):
        yield finding


async def _database(settings: ServiceSettings) -> AsyncIterator[Finding]:
    try:
        async with Database.open(settings) as database:
            await schema.check(database)
            async for finding in postgres.check_database(database):
                yield finding
            if isinstance(settings, OutboundSettings):
                yield await secret_key.check_secret_key(database, settings)
    except Unavailable as outage:
        yield Finding("postgres", "failed", f"cannot connect: {str(outage.__cause__) or 'it did not answer'}")
    except (StartupError, asyncpg.PostgresError) as error:
        yield Finding("postgres", "failed", str(error))


async def _behind_gateway(settings: GatewaySettings) -> AsyncIterator[Finding]:
    yield await peers.check_grpc("admission", settings.admission_address, settings.tls_ca_file)
    yield await peers.check_grpc("streamer", settings.streamer_address, settings.tls_ca_file)
    yield await peers.check_mcp(settings.mcp_url)
