"""A tenant's MCP server, on loopback in the test's own event loop.

    async with ToolServer() as server:
        await http.put("/mcp-servers/shop", json=server.registration())   # lookup read-only, upsert idempotent
        release = server.hold("refund")          # calls are logged at once, and answered after release.set()
        ...start a run with the tools `shop__*`...
        call = await server.next_call("refund")  # waits for the first one; next_call("refund", 2) for the second
        call.arguments, call.context["idempotencyKey"], call.meta, call.headers
        server.drop()                            # cuts the connections of the calls in hand; it keeps serving
        await server.stop()                      # cuts them and stops listening; `await server.start()` is back
        assert len(server.calls_to("refund")) == 1

It starts with `refund {orderId?, amount?}`, `lookup {orderId?}` and `upsert {key?, value?}`. Each takes other arguments
too, and answers `{"tool": NAME, "ok": true, **arguments}`. A held call goes on after its client has died.

`server.add_tool(name, handler)` adds or replaces a tool at any time. The handler, async or not, takes the `Call` and
returns a dict (structured output), a string (text), `Failure(text)` (a result with `isError`), `RpcError(code, text)`,
`DROP`, or an aiohttp response to send as it is. `server.answer_next(name, reply)` scripts one call in the same terms.

`ToolServer(revision="2025-11-25")` has a handshake and sessions, and answers calls as event streams.
"""

import asyncio
import inspect
import json
from collections import defaultdict, deque
from dataclasses import dataclass
from uuid import uuid4

from aiohttp import web

NEWEST = "2026-07-28"
DROP = object()
WAIT_SECONDS = 60


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict
    meta: dict
    headers: dict  # with names in lower case

    @property
    def context(self):
        return self.meta["ports/context"]


@dataclass(frozen=True)
class Failure:
    text: str


@dataclass(frozen=True)
class RpcError:
    code: int
    message: str


def _echo(call):
    return {"tool": call.name, "ok": True, **call.arguments}


class ToolServer:
    def __init__(self, revision=NEWEST, page_size=100, tls=None):
        self._tls = tls
        self.revision, self.page_size, self.port = revision, page_size, 0
        self.calls = []
        # The method of every JSON-RPC message received.
        self.methods = []
        self.sessions = set()
        self.tools, self._handlers = {}, {}
        self._scripted, self._holds = defaultdict(deque), {}
        self._in_hand = {}
        self._called = asyncio.Condition()
        self._runner = None
        text, number = {"type": "string"}, {"type": "number"}
        self.add_tool("refund", properties={"orderId": text, "amount": number})
        self.add_tool("lookup", properties={"orderId": text})
        self.add_tool("upsert", properties={"key": text, "value": {}})

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def registration(self, **fields):
        """The body for `PUT /mcp-servers/{name}`."""
        return {"url": self.url, "readOnlyTools": ["lookup"], "idempotentTools": ["upsert"], **fields}

    def add_tool(self, name, handler=_echo, *, properties=None, **fields):
        schema = {"type": "object", "properties": properties or {}}
        self.tools[name] = {"name": name, "description": f"The tool {name}.", "inputSchema": schema, **fields}
        self._handlers[name] = handler

    def answer_next(self, name, reply):
        self._scripted[name].append(reply)

    def hold(self, name):
        """Calls to this tool wait until the returned event is set."""
        self._holds[name] = asyncio.Event()
        return self._holds[name]

    def calls_to(self, name):
        return [call for call in self.calls if call.name == name]

    async def next_call(self, name, count=1):
        """Wait until this tool has been called `count` times in all, and return that call."""
        async with asyncio.timeout(WAIT_SECONDS), self._called:
            await self._called.wait_for(lambda: len(self.calls_to(name)) >= count)
        return self.calls_to(name)[count - 1]

    def drop(self):
        for task, request in self._in_hand.items():
            if request.transport:
                request.transport.abort()
            task.cancel()

    async def start(self):
        app = web.Application(client_max_size=2**24)
        app.add_routes([web.post("/mcp", self._post), web.delete("/mcp", self._end_session)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self):
        runner, self._runner = self._runner, None
        self.drop()
        if runner:
            await runner.cleanup()

    async def _end_session(self, request):
        self.sessions.discard(request.headers.get("mcp-session-id"))
        return web.Response(status=204)

    async def _post(self, request):
        message = await request.json()
        method, params = message["method"], message.get("params", {})
        self.methods.append(method)
        if self.revision != NEWEST:
            if method == "initialize":
                self.sessions.add(session := uuid4().hex)
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tenant", "version": "1"}}
                reply = self._reply(message, {"protocolVersion": self.revision, **about})
                return web.json_response(reply, headers={"Mcp-Session-Id": session})
            if request.headers.get("mcp-session-id") not in self.sessions:
                return web.json_response(self._reply(message, RpcError(-32000, "No session")), status=400)
        if "id" not in message:
            return web.Response(status=202)
        if method == "tools/call":
            self._in_hand[asyncio.current_task()] = request
            try:
                return await self._call(request, message)
            finally:
                del self._in_hand[asyncio.current_task()]
        result = {"ttlMs": 0, "cacheScope": "private"} if self.revision == NEWEST else {}
        if method == "server/discover":
            result |= {"supportedVersions": [NEWEST], "capabilities": {"tools": {}}}
        elif method == "tools/list":
            end = int(params.get("cursor", 0)) + self.page_size
            result["tools"] = list(self.tools.values())[end - self.page_size : end]
            if end < len(self.tools):
                result["nextCursor"] = str(end)
        else:
            result = RpcError(-32601, "Method not found")
        return web.json_response(self._reply(message, result))

    async def _call(self, request, message):
        params, headers = message["params"], {name.lower(): value for name, value in request.headers.items()}
        call = Call(params["name"], params.get("arguments", {}), params.get("_meta", {}), headers)
        async with self._called:
            self.calls.append(call)
            self._called.notify_all()
        if call.name in self._holds:
            await self._holds[call.name].wait()
        if self._scripted[call.name]:
            answer = self._scripted[call.name].popleft()
        elif call.name not in self.tools:
            answer = RpcError(-32602, f"Unknown tool: {call.name}")
        elif inspect.isawaitable(answer := self._handlers[call.name](call)):
            answer = await answer
        if answer is DROP:
            if request.transport:
                request.transport.abort()
            return web.Response()
        if isinstance(answer, web.StreamResponse):
            return answer
        reply = self._reply(message, _as_result(answer))
        if self.revision == NEWEST:
            return web.json_response(reply)
        return web.Response(text=f"event: message\ndata: {json.dumps(reply)}\n\n", content_type="text/event-stream")

    def _reply(self, message, result):
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if isinstance(result, RpcError):
            return reply | {"error": {"code": result.code, "message": result.message}}
        return reply | {"result": {"resultType": "complete", **result} if self.revision == NEWEST else result}


def _as_result(answer):
    match answer:
        case Failure(text):
            return {"content": [{"type": "text", "text": text}], "isError": True}
        case str():
            return {"content": [{"type": "text", "text": answer}]}
        case dict():
            return {"content": [{"type": "text", "text": json.dumps(answer)}], "structuredContent": answer}
    return answer
