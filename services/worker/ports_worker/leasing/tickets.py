"""Pulls tickets from the JetStream work queue. A ticket says only that some run has been queued.

The queue gives a ticket only to a worker with a free slot. Whenever it does not answer, as when its node is lost or
the account has no room for it, workers share the tickets as they are published instead.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from ports_common.base.text import dump_json
from ports_common.service.bus import QUEUE_FAULT_SUBJECT, TICKET_SUBJECT, Bus
from ports_common.service.lifecycle import wait_for_event

log = logging.getLogger(__name__)

MAX_BATCH = 64
PULL_SECONDS = 5
SILENCE_SECONDS = 1
RETRY_SECONDS = 5
PULL_EXPIRED = "408"
STREAM_NAME = "PORTS_TICKETS"
WORKERS = "workers"

# Tickets are worth nothing after the next poll of Postgres, so they need neither much room nor a long life.
STREAM = api.StreamConfig(
    name=STREAM_NAME,
    subjects=[TICKET_SUBJECT],
    retention=api.RetentionPolicy.WORK_QUEUE,
    max_age=60,
    max_bytes=256 * 1024,
)
REPLICAS = 3
# JetStream's codes for a cluster that is short of nodes or has no leader, as while it starts.
CLUSTER_NOT_READY = frozenset({10005, 10008, 10023})
# Without `max_ack_pending`, the server picks one within the account's limit.
CONSUMER = api.ConsumerConfig(durable_name=WORKERS, ack_policy=api.AckPolicy.EXPLICIT, max_waiting=10_000)
# nats-py's `fetch` holds the first ticket back while it waits for a full batch. A bare pull delivers each at once.
_PULL_SUBJECT = f"$JS.API.CONSUMER.MSG.NEXT.{STREAM_NAME}.{WORKERS}"


class Tickets:
    def __init__(self, bus: Bus, free_slots: Callable[[], Awaitable[int]], on_ticket: Callable[[], None]) -> None:
        """`free_slots` waits until there is at least one, or returns 0 because the worker is stopping."""
        self._bus = bus
        self._free_slots = free_slots
        self._on_ticket = on_ticket
        self._inbox = bus.client.new_inbox()
        self._expected = 0
        self._pull_ended = asyncio.Event()
        self._refusal: str | None = None

    async def keep_pulling(self) -> None:
        async with self._bus.listen(self._inbox, self._receive):
            fault = await self._set_up()
            while free := await self._free_slots():
                if fault := fault or await self._pull(free):
                    await self._do_without_queue(fault)
                    fault = None

    async def _do_without_queue(self, fault: str | None) -> None:
        """Until a pull is answered. A ticket that comes both ways meanwhile costs one empty claim."""

        async def overhear(_: Msg) -> None:
            self._on_ticket()

        async def explain(question: Msg) -> None:
            await self._bus.publish(question.reply, str(fault).encode())

        log.warning("the ticket queue cannot be used, so tickets are taken as they are published: %s", fault)
        async with self._bus.listen(TICKET_SUBJECT, overhear, WORKERS), self._bus.listen(QUEUE_FAULT_SUBJECT, explain):
            while free := await self._free_slots():
                if not (fault := await self._set_up() or await self._pull(free)):
                    log.info("the ticket queue works again")
                    return
                await asyncio.sleep(RETRY_SECONDS)

    async def _set_up(self) -> str | None:
        """What went wrong, or None. What exists already stays as it is, since an operator may have changed it."""
        if not self._bus.connected:
            return "NATS is not connected"
        jetstream = self._bus.client.jetstream()
        try:
            try:
                holder = await jetstream.find_stream_name_by_subject(TICKET_SUBJECT)
            except NotFoundError:
                holder = await _add_stream(jetstream)
            if holder != STREAM_NAME:
                return f"the stream {holder} has taken the subject {TICKET_SUBJECT}"
            try:
                await jetstream.consumer_info(STREAM_NAME, WORKERS)
            except NotFoundError:
                await jetstream.add_consumer(STREAM_NAME, CONSUMER)
        except APIError as error:
            return error.description or "JetStream does not answer"
        except (nats.errors.Error, OSError) as error:
            return str(error) or type(error).__name__
        return None

    async def _pull(self, free: int) -> str | None:
        """What went wrong, or None."""
        self._expected, self._refusal = min(free, MAX_BATCH), None
        self._pull_ended.clear()
        pull = dump_json({"batch": self._expected, "expires": PULL_SECONDS * 10**9})
        await self._bus.publish(_PULL_SUBJECT, pull.encode(), self._inbox)
        if await wait_for_event(self._pull_ended, PULL_SECONDS + SILENCE_SECONDS):
            return self._refusal
        return "a pull was not answered"

    async def _receive(self, message: Msg) -> None:
        headers = message.headers or {}
        if status := headers.get(api.Header.STATUS):
            if status != PULL_EXPIRED:
                self._refusal = f"a pull was refused with {status} {headers.get(api.Header.DESCRIPTION, '')}".strip()
            self._pull_ended.set()
            return
        self._on_ticket()
        await self._bus.publish(message.reply)  # acknowledged at once: the queued row is what keeps the run safe
        self._expected -= 1
        if self._expected <= 0:
            self._pull_ended.set()


async def _add_stream(jetstream: JetStreamContext) -> str:
    """The best that the server and the account allow. Only trying shows what that is."""
    try:
        await _add_in_any_storage(jetstream, REPLICAS)
    except APIError as error:
        if error.err_code in CLUSTER_NOT_READY:
            raise
        await _add_in_any_storage(jetstream, 1)
    return STREAM_NAME


async def _add_in_any_storage(jetstream: JetStreamContext, replicas: int) -> None:
    try:
        await jetstream.add_stream(STREAM, num_replicas=replicas, storage=api.StorageType.MEMORY)
    except APIError:
        await jetstream.add_stream(STREAM, num_replicas=replicas, storage=api.StorageType.FILE)
