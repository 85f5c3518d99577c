"""The direct driver: the OpenAI chat format over aiohttp, for vLLM, Ollama, llama.cpp and model proxies."""

import asyncio
import json
from contextlib import aclosing, suppress
from typing import Any

import aiohttp
from yarl import URL

from ports_common.base.text import JsonObject, dump_json
from ports_models.bills import Progress
from ports_models.calls import ModelReply, ModelRequest, TextListener
from ports_models.drivers import failures
from ports_models.drivers.chat_format import ReplyBuilder, chat_messages, tool_fields
from ports_models.drivers.connections import NEVER_CONNECTED, proxy_for, read_blocks, read_error
from ports_models.drivers.endings import BrokenReply, ReportedError
from ports_models.slots import Slot

END_OF_STREAM_SECONDS = 0.25

# OpenAI's reasoning models refuse `max_tokens`, while Ollama ignores its successor.
_MAX_COMPLETION_TOKENS_HOSTS = ("api.openai.com", ".openai.azure.com")


class OpenAICompatibleDriver:
    min_output_tokens = 1

    def __init__(self, slot: Slot, api_key: str | None, session: aiohttp.ClientSession) -> None:
        base = URL(slot.api_base or "")
        self._url = (base / "chat/completions").with_query(base.query)
        self._session = session
        self._proxy = proxy_for(base.scheme, base.host or "")
        self._secrets = [api_key] if api_key else []
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._fields: JsonObject = {"model": slot.model.removeprefix("openai/"), **slot.sampling, **slot.extra_body}
        renamed = (base.host or "").endswith(_MAX_COMPLETION_TOKENS_HOSTS)
        self._limit_field = "max_completion_tokens" if renamed else "max_tokens"

    async def complete(self, request: ModelRequest, on_text: TextListener | None, progress: Progress) -> ModelReply:
        body = {
            **self._fields,
            "messages": chat_messages(request),
            self._limit_field: request.max_tokens,
            **tool_fields(request),
        }
        if on_text is not None:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        reply = ReplyBuilder(request, on_text, progress)
        progress.note_sent()
        try:
            async with self._session.post(
                self._url,
                data=dump_json(body).encode(),
                headers=self._headers,
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                if response.status != 200:
                    raise failures.refused(response.status, response.headers, await read_error(response), self._secrets)
                if response.content_type == "text/event-stream":
                    await _read_events(response, reply)
                else:
                    reply.add(_parse(b"".join([block async for block in read_blocks(response)])))
            return reply.build()
        except NEVER_CONNECTED as error:
            raise failures.unreachable(error, self._secrets) from None
        except (aiohttp.ClientError, OSError, BrokenReply) as error:
            if isinstance(error, ReportedError) and not progress.streamed_bytes:
                raise failures.refused_in_reply(error.as_json, self._secrets) from None
            raise failures.broken(error, self._secrets) from None
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise failures.broken(BrokenReply("it is not in the OpenAI chat format"), self._secrets) from None


async def _read_events(response: aiohttp.ClientResponse, reply: ReplyBuilder) -> None:
    rest = b""
    async with aclosing(read_blocks(response)) as blocks:
        async for block in blocks:
            *lines, rest = (rest + block).split(b"\n")
            if any(_read_line(line, reply) for line in lines):
                break
        else:
            _read_line(rest, reply)
    # The reply is whole, whatever the server does next. Seeing its end only lets the connection be used again.
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(END_OF_STREAM_SECONDS):
                await response.content.wait_eof()


def _read_line(line: bytes, reply: ReplyBuilder) -> bool:
    """True for the line that ends the stream."""
    data = line[5:].strip() if line.startswith(b"data:") else b""
    if data not in (b"[DONE]", b""):
        reply.add(_parse(data))
    return data == b"[DONE]"


def _parse(data: bytes) -> Any:
    # Unlike load_json, this lets half a surrogate pair through to be joined or cleaned.
    return json.loads(data.decode(errors="replace"))
