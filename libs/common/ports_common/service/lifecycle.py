"""How every service starts, reports its health, repeats its chores and stops."""

import asyncio
import gc
import logging
import os
import random
import resource
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import uvloop
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from ports_common.base.errors import BelowFloor, StartupError, Unavailable
from ports_common.base.logs import configure_logs
from ports_common.base.settings import Address, ServiceSettings
from ports_common.base.telemetry import count_tasks, export_telemetry
from ports_common.database import schema
from ports_common.database.pool import Database, SessionHook

log = logging.getLogger(__name__)

S = TypeVar("S", bound=ServiceSettings)

READINESS_SECONDS = 2.0
DATABASE_RETRY_SECONDS = 1.0
# After the drain, for sending the last traces.
EXIT_SECONDS = 5
# At the default of 700, the objects of calls in flight grow old, and full collections then stall every stream.
YOUNG_OBJECTS = 20_000


@dataclass
class Service:
    """What a service's `serve` function is given. It calls `ready`, and returns soon after `stopping` is set."""

    name: str
    database: Database
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    started: bool = False
    below_floor: BelowFloor | None = None

    def ready(self) -> None:
        gc.freeze()  # what is loaded by now lives for ever, so no later collection needs to walk it
        gc.set_threshold(YOUNG_OBJECTS)
        self.started = True
        log.info("%s is ready", self.name)

    def stop_below_floor(self, refusal: BelowFloor) -> None:
        if not self.below_floor:
            log.error("%s is stopping: %s", self.name, refusal)
        self.below_floor = refusal
        self.stopping.set()

    async def is_ready(self) -> bool:
        if not self.started or self.stopping.is_set():
            return False
        try:
            async with asyncio.timeout(READINESS_SECONDS):
                await self.database.call("SELECT require_schema_floor()")
        except (Unavailable, TimeoutError):
            return False
        return True


def run_service(
    name: str,
    settings: S,
    serve: Callable[[Service, S], Awaitable[None]],
    *,
    read_only: bool = False,
    on_session: SessionHook | None = None,
) -> None:
    """Run `serve` until SIGTERM or SIGINT. Raises StartupError when it cannot run, or can run no longer."""

    async def run() -> None:
        count_tasks(asyncio.get_running_loop())
        async with AsyncExitStack() as stack:
            database = Database.open(settings, read_only=read_only, on_session=on_session)
            service = Service(name, await stack.enter_async_context(database))
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, service.stopping.set)
            if settings.ops_listen:
                await stack.enter_async_context(_ops_server(service, settings.ops_listen))
            await _await_database(service)
            service.database.on_below_floor = service.stop_below_floor
            if not service.stopping.is_set():
                await serve(service, settings)
        # Python would wait for ever for a thread that a plugin still blocks, although its caller has moved on.
        deadline = threading.Timer(EXIT_SECONDS, _exit_now)
        deadline.daemon = True
        deadline.start()
        if service.below_floor:
            raise StartupError(service.below_floor.detail)

    configure_logs(name, settings.log_level)
    # Each open stream and each model call in flight holds a socket.
    with suppress(ValueError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with export_telemetry(name):
        uvloop.run(run())


def _exit_now() -> None:
    log.warning("exiting without waiting for the threads that are still busy")
    os._exit(0)


async def _await_database(service: Service) -> None:
    while not service.stopping.is_set():
        try:
            return await schema.check(service.database)
        except Unavailable as outage:
            log.warning("waiting for Postgres: %s", str(outage.__cause__) or "it did not answer")
            await wait_for_event(service.stopping, DATABASE_RETRY_SECONDS)
    return None


@asynccontextmanager
async def _ops_server(service: Service, address: Address) -> AsyncIterator[None]:
    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if await service.is_ready() else web.Response(status=503, text="not ready\n")

    app = web.Application()
    app.add_routes([web.get("/livez", live), web.get("/readyz", ready), web.get("/metrics", make_aiohttp_handler())])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port).start()
        except OSError as error:
            raise cannot_listen(address, error) from None
        yield
    finally:
        await runner.cleanup()


def cannot_listen(address: Address, error: Exception) -> StartupError:
    return StartupError(f"cannot listen on {address}: {getattr(error, 'strerror', None) or 'the address is in use'}")


async def wait_for_event(event: asyncio.Event, seconds: float) -> bool:
    """Wait at most `seconds`, and say whether the event is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def repeat(chore: Callable[[], Awaitable[object]], every_seconds: float) -> NoReturn:
    """Do a chore now and then again and again, whatever it raises. Jitter keeps replicas out of step."""
    while True:
        try:
            await chore()
        except Unavailable as outage:
            log.debug("a chore must wait: %s", outage)
        except Exception:
            log.exception("a chore failed")
        await asyncio.sleep(every_seconds * random.uniform(0.8, 1.0))


@asynccontextmanager
async def in_background(*duties: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Run coroutines beside the block, and cancel them when it ends. If one fails, so does the block."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(duty) for duty in duties]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:  # before Python 3.11.4, `except*` puts what it raises in a group again
        for failure in failures.exceptions:
            if isinstance(failure, StartupError):
                raise failure from None
        raise
