"""Claims the calls of an agent's served tools and answers them, until it is stopped. Both clients run this."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import count
from typing import Protocol, TypeVar

from ports_client.calls import MAX_RETRY_AFTER_SECONDS, Call, as_, backoff_seconds, nothing, path
from ports_client.errors import PortsError
from ports_client.models import AgentVersion, ClaimedWait
from ports_client.options import AnswerOptions
from ports_client.served_tool import ServedTool
from ports_client.shapes import Page
from ports_client.tool_answers import carry_out, log, without_its_result
from ports_client.waits import answer_call, claim_call

T = TypeVar("T")

DEFAULT_CONCURRENCY = 10
# A claim is never cut short, which could lose a call that it had taken. So this is how long a stop may have to wait.
CLAIM_SECONDS = 1.0
MAX_CALLS_PER_CLAIM = 100
STOP_CHECK_SECONDS = 0.1
VERSIONS_PER_PAGE = 10


class Send(Protocol):
    """Makes one attempt at a request."""

    def __call__(self, call: Call[T], /) -> Awaitable[T]: ...


class StopEvent(Protocol):
    """An event of `threading`, `asyncio` or `multiprocessing`."""

    def is_set(self) -> bool: ...


class ToolServer:
    def __init__(
        self,
        send: Send,
        agent: str,
        functions: Iterable[Callable[..., object]],
        concurrency: int,
        stop: StopEvent | None,
    ) -> None:
        tools = [ServedTool(function) for function in functions]
        self._tools = {tool.name: tool for tool in tools}
        if not tools or len(self._tools) < len(tools):
            raise ValueError("Serve at least one function, and no two with the same name.")
        if concurrency < 1:
            raise ValueError("`concurrency` must be at least 1.")
        self._send, self._agent, self._concurrency, self._stop = send, agent, concurrency, stop
        self._asked_to_stop = False
        self._has_reached_ports = False

    def stop(self) -> None:
        self._asked_to_stop = True

    @property
    def _stopping(self) -> bool:
        return self._asked_to_stop or (self._stop is not None and self._stop.is_set())

    async def serve(self) -> None:
        """A cancellation is a stop like any other, and is raised once the calls in hand have been answered."""
        serving, cancellation = asyncio.create_task(self._serve()), None
        while not serving.done():
            try:
                await asyncio.wait([serving])
            except asyncio.CancelledError as error:
                cancellation = error
                self.stop()
        serving.result()
        if cancellation:
            raise cancellation

    async def _serve(self) -> None:
        await self._check_tools()
        log.info("Serving %s for the agent %s.", ", ".join(self._tools), self._agent)
        in_hand: set[asyncio.Task[None]] = set()
        threads = ThreadPoolExecutor(self._concurrency, "ports-tool")
        try:
            while not self._stopping:
                if len(in_hand) >= self._concurrency:
                    await asyncio.wait(in_hand, return_when=asyncio.FIRST_COMPLETED)
                    continue
                for call in await self._claim(self._concurrency - len(in_hand)):
                    task = asyncio.create_task(self._attend(call, threads))
                    in_hand.add(task)
                    task.add_done_callback(in_hand.discard)
        finally:
            self.stop()
            if in_hand:
                await asyncio.wait(in_hand)
            threads.shutdown(wait=False)

    async def _check_tools(self) -> None:
        """Any version counts: a staged one is served before it is promoted, and an old one while its runs go on."""
        route, missing = path("agents", self._agent, "versions"), set(self._tools)
        call = Call("GET", route, as_(Page[AgentVersion]), {"limit": VERSIONS_PER_PAGE})
        try:
            while page := await self._until_stopped(call):
                declared = (tool for version in page.items for tool in version.config.get("callerTools", ()))
                missing -= {tool["name"] for tool in declared if tool.get("runBy") != "user"}
                if not missing or not page.next_cursor:
                    break
                call = call.at_cursor(page.next_cursor)
        except PortsError as error:
            if error.code == "missing_scope":  # a key may serve an agent that it cannot read
                return
            raise self._cannot_serve(error) from None
        if missing and page:
            raise PortsError(
                "not_configured",
                f"The agent {self._agent} has no served tool named {' or '.join(sorted(missing))}."
                " Add `caller_tool(function)` to its `callerTools`.",
            )

    async def _claim(self, room: int) -> list[ClaimedWait]:
        limit = min(room, MAX_CALLS_PER_CLAIM)
        call = claim_call(self._agent, {"tools": list(self._tools), "wait_seconds": CLAIM_SECONDS, "limit": limit})
        try:
            return await self._until_stopped(call) or []
        except PortsError as error:
            raise self._cannot_serve(error) from None

    async def _until_stopped(self, call: Call[T]) -> T | None:
        """Repeats a request through any outage. None if the server was stopped first."""
        failures = 0
        while not self._stopping:
            try:
                result = await self._send(call)
            except PortsError as error:
                if not self._will_pass(error):
                    raise
                if not failures:
                    log.warning("Cannot claim calls for the agent %s, and will keep trying: %s", self._agent, error)
                resume_at = time.monotonic() + _delay(failures, error)
                failures += 1
                # The stop may be a thread's event, which cannot be awaited.
                while not self._stopping and time.monotonic() < resume_at:  # noqa: ASYNC110
                    await asyncio.sleep(STOP_CHECK_SECONDS)
            else:
                if failures:
                    log.warning("Claiming calls for the agent %s again.", self._agent)
                self._has_reached_ports = True
                return result
        return None

    async def _attend(self, call: ClaimedWait, threads: Executor) -> None:
        # No sooner than the call's real expiry, whatever this machine's clock says.
        expired_by = time.monotonic() + (call.expires_at - call.created_at).total_seconds()
        answer = await carry_out(self._tools[call.tool_name], call, threads)
        refusal = await self._deliver(call, answer, expired_by)
        if refusal and _is_about_the_body(refusal) and "output" in answer:
            refusal = await self._deliver(call, without_its_result(call, refusal.detail), expired_by)
        if refusal:
            log.error("The answer of %s in run %s was not recorded: %s", call.tool_name, call.run_id, refusal)

    async def _deliver(self, call: ClaimedWait, answer: AnswerOptions, expired_by: float) -> PortsError | None:
        """Returns the refusal, if there is one. A stop waits out an outage for as long as the answer could count."""
        request = answer_call(call.run_id, call.id, answer, nothing)
        for failures in count():
            try:
                await self._send(request)
                break
            except PortsError as error:
                if not self._will_pass(error) or (self._stopping and time.monotonic() > expired_by):
                    return error
                await asyncio.sleep(_delay(failures, error))
        return None

    def _will_pass(self, error: PortsError) -> bool:
        if error.code == "unreachable" or error.status in (408, 429) or (error.status or 0) >= 500:
            return True
        # While Ports is away a proxy may answer anything. At the start, that is more likely a wrong address.
        return error.code == "bad_response" and self._has_reached_ports and not _is_about_the_body(error)

    def _cannot_serve(self, error: PortsError) -> PortsError:
        return PortsError(error.code, f"Cannot serve tools for the agent {self._agent}: {error.detail}", error.status)


def _is_about_the_body(error: PortsError) -> bool:
    return error.status in (413, 422)


def _delay(failures: int, error: PortsError) -> float:
    return min(backoff_seconds(failures, error), MAX_RETRY_AFTER_SECONDS)
