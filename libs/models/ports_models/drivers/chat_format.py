"""The OpenAI chat format, which both drivers speak: a request's fields, and a reply assembled from its pieces."""

import base64
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from ports_common.base.text import JsonObject, clean_json, clean_text, load_json
from ports_common.runs.conversation import AssistantMessage, Attachment, ToolCall, ToolMessage, UserMessage
from ports_common.runs.files import PDF
from ports_models.bills import Progress
from ports_models.calls import ModelReply, ModelRequest, TextListener, Usage
from ports_models.drivers.endings import ReportedError, finish_of, reasons_of_choice

# Providers refuse an assistant message with nothing in it.
EMPTY_REPLY = "(no reply)"
MAX_TOOL_NAME_CHARACTERS = 64

_ILLEGAL_IN_NAME = re.compile(r"^[^a-zA-Z_]|[^a-zA-Z0-9_-]")
# Streamed in pieces, like the content. Any other text field is sent whole, perhaps in every chunk.
_STREAMED_FIELDS = frozenset({"reasoning_content", "reasoning", "refusal"})
# Assembled here, or not accepted in a request.
_NOT_CARRIED = frozenset({"role", "content", "tool_calls", "thinking_blocks", "annotations", "audio", "function_call"})
_OUTPUT_FIELDS = _STREAMED_FIELDS | {"content", "tool_calls"}
_CALL_FIELDS = frozenset({"index", "id", "type", "function"})


def chat_messages(request: ModelRequest) -> list[JsonObject]:
    """A message's stored form is valid in this format, with its opaque fields where the provider had put them."""
    unsent = dict(request.files)
    return [
        {"role": message.role, "content": [_content_part(part, unsent) for part in message.parts if part]}
        if isinstance(message, UserMessage) and message.attachments
        else message.stored
        for message in request.messages
    ]


def _content_part(part: str | Attachment, unsent: dict[UUID, bytes]) -> JsonObject:
    """A file that was attached several times is sent once."""
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.id not in unsent:
        return {"type": "text", "text": "\n\n[This is the same file as above.]"}
    url = f"data:{part.media_type};base64,{base64.b64encode(unsent.pop(part.id)).decode()}"
    if part.media_type == PDF:
        return {"type": "file", "file": {"filename": part.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def tool_fields(request: ModelRequest) -> JsonObject:
    if not request.tools:
        return {}
    fields: JsonObject = {
        "tools": [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
            }
            for tool in request.tools
        ]
    }
    if not request.allow_tools:
        fields["tool_choice"] = "none"
    return fields


def read_usage(usage: Any) -> Usage | None:
    """None unless both counts are there. No call has no input, so zeros stand for a server that does not count."""
    if not isinstance(usage, dict):
        return None
    input_tokens, output_tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not (isinstance(input_tokens, int) and isinstance(output_tokens, int)) or input_tokens <= 0 or output_tokens < 0:
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        input_tokens,
        # Some providers count thinking in the total alone.
        max(output_tokens, _count(usage.get("total_tokens")) - input_tokens),
        cache_read_tokens=_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
        cache_write_tokens=_count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")),
    )


def _count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0


def _text_bytes(part: object) -> int:
    if isinstance(part, dict):
        return sum(_text_bytes(part.get(name)) for name in ("text", "function", "name", "arguments"))
    if isinstance(part, list):
        return sum(map(_text_bytes, part))
    return len(part.encode(errors="replace")) if isinstance(part, str) else 0


@dataclass
class _Call:
    index: object
    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: dict[str, Any] = field(default_factory=dict)


class ReplyBuilder:
    """Takes one whole completion, or a stream's chunks in order."""

    def __init__(self, request: ModelRequest, on_text: TextListener | None, progress: Progress) -> None:
        self.usage: Usage | None = None
        self.finish_reasons: set[str] = set()
        self._request = request
        self._on_text = on_text
        self._progress = progress
        self._text: list[str] = []
        self._half_character = ""
        self._calls: list[_Call] = []
        self._thinking: list[dict[str, Any]] = []
        self._extras: dict[str, Any] = {}

    def add(self, chunk: Mapping[str, Any]) -> None:
        if error := chunk.get("error"):
            raise ReportedError(error)
        if usage := chunk.get("usage"):
            self.usage = read_usage(usage) or self.usage
        if not (choices := chunk.get("choices")):
            return
        choice = choices[0]
        if message := choice.get("delta"):
            self._note_streamed(message)
            self._add_message(message, whole=False)
        elif (message := choice.get("message")) is not None:
            self._add_message(message, whole=True)
        self.finish_reasons |= reasons_of_choice(choice)

    def build(self) -> ModelReply:
        self._progress.usage = self.usage if self.finish_reasons else None
        finish = finish_of(self.finish_reasons, self.usage, self._request.max_tokens)
        if finish == "stop" and self._calls:
            finish = "tool_calls"
        self._emit(self._half_character)
        if refusal := self._extras.pop("refusal", None):
            finish = "refusal"
            self._emit("" if self._text else str(refusal))
        text = "".join(self._text)
        calls = self._requested_calls(cut_off=finish == "length")
        return ModelReply(self._message(text, calls), text, calls, finish, self.usage)

    def _note_streamed(self, delta: Mapping[str, Any]) -> None:
        for name, part in delta.items():
            if part and name in _OUTPUT_FIELDS:
                self._progress.note_streamed(_text_bytes(part), thinking=name.startswith("reasoning"))

    def _add_message(self, message: Mapping[str, Any], *, whole: bool) -> None:
        if content := message.get("content"):
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part.get("type") == "text")
            self._add_text(content)
            if len(message) == 1:
                return
        for piece in message.get("tool_calls") or ():
            self._add_call(piece, whole=whole)
        for block in message.get("thinking_blocks") or ():
            self._add_thinking(block, whole=whole)
        _merge(self._extras, {name: value for name, value in message.items() if name not in _NOT_CARRIED})

    def _add_text(self, text: str) -> None:
        # A server that counts in UTF-16 can end a chunk between the two halves of one character.
        if self._half_character:
            text, self._half_character = _join_halves(self._half_character + text), ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_character = text[:-1], text[-1]
        self._emit(text)

    def _emit(self, text: str) -> None:
        if text:
            text = clean_text(text)
            self._text.append(text)
            if self._on_text is not None:
                self._on_text(text)

    def _add_call(self, piece: Mapping[str, Any], *, whole: bool) -> None:
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), str(piece.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        call = None if whole else self._continued_call(index, call_id, name, arguments)
        if call is None:
            call = _Call(index)
            self._calls.append(call)
        call.id = call.id or call_id
        call.name += "" if name == call.name else name
        call.arguments += arguments
        _merge(call.extras, {key: value for key, value in piece.items() if key not in _CALL_FIELDS})

    def _continued_call(self, index: object, call_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a piece belongs to. Servers leave out indexes, reuse one for all, and repeat ids and names."""
        candidates = [call for call in self._calls if call.index == index or index is None]
        same_id = [call for call in candidates if call_id and call.id == call_id]
        if not candidates:
            return None
        call = (same_id or candidates)[-1]
        if not name:
            return call
        if call_id and call.id and not same_id:
            return None
        starts_again = bool(arguments.strip()) or name != call.name or not same_id
        return None if call.name and starts_again and _is_object(call.arguments) else call

    def _add_thinking(self, block: Mapping[str, Any], *, whole: bool) -> None:
        last = self._thinking[-1] if self._thinking else None
        if whole or last is None or block.get("type") != "thinking" or _is_sealed(last):
            self._thinking.append({key: value for key, value in block.items() if value is not None})
            return
        text, signature = block.get("thinking") or "", block.get("signature")
        # The piece with the signature may repeat all the text before it.
        if not (signature and text == last.get("thinking")):
            last["thinking"] = last.get("thinking", "") + text
        if signature:
            last["signature"] = signature

    def _requested_calls(self, *, cut_off: bool) -> tuple[ToolCall, ...]:
        if not self._calls:
            return ()
        # Anthropic wants ids unique in the whole conversation, and some servers number each reply's calls from 0.
        taken = {message.call_id for message in self._request.messages if isinstance(message, ToolMessage)}
        calls = []
        for call in self._calls:
            call_id = clean_text(call.id)
            if not call_id.strip() or call_id in taken:
                # Nine letters and digits: the only form that every provider accepts.
                call_id = "c" + secrets.token_hex(4)
            taken.add(call_id)
            # A call of a tool without parameters is often streamed with no arguments at all.
            arguments = call.arguments if call.arguments.strip() or cut_off else "{}"
            calls.append(ToolCall(call_id, clean_text(call.name), clean_text(_join_halves(arguments))))
        return tuple(calls)

    def _message(self, text: str, calls: tuple[ToolCall, ...]) -> AssistantMessage:
        said = (text,) if text.strip() else () if calls else (EMPTY_REPLY,)
        asked = [self._replayable(call, written.extras) for call, written in zip(calls, self._calls, strict=True)]
        # A block that was cut off has no signature, and one that needs cleaning would no longer match its own.
        blocks = [block for block in self._thinking if _is_sealed(block) and clean_json(block) == block]
        opaque: JsonObject = {"thinking_blocks": list(blocks)} if blocks else {}
        if self._thinking:
            self._extras.pop("reasoning_content", None)
        if self._extras.get("reasoning") == self._extras.get("reasoning_content"):
            self._extras.pop("reasoning", None)
        return AssistantMessage((*said, *asked), opaque | clean_json(self._extras))

    def _replayable(self, call: ToolCall, extras: dict[str, Any]) -> ToolCall:
        name = call.name
        if all(tool.name != name for tool in self._request.tools):
            name = _ILLEGAL_IN_NAME.sub("_", name)[:MAX_TOOL_NAME_CHARACTERS] or "unnamed"
        return ToolCall(call.id, name, call.arguments if _is_object(call.arguments) else "{}", clean_json(extras))


def _is_sealed(block: Mapping[str, Any]) -> bool:
    return bool(block.get("signature") or block.get("data"))


def _is_object(arguments: str) -> bool:
    try:
        return isinstance(load_json(arguments), dict)
    except (ValueError, TypeError):
        return False


def _join_halves(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _merge(fields: dict[str, Any], pieces: Mapping[str, Any]) -> None:
    """Add a chunk's provider fields to those so far, leaving out the empty ones."""
    for name, value in pieces.items():
        if value is None or value in ("", [], {}):
            continue
        if isinstance(value, dict):
            _merge(fields.setdefault(name, {}), value)
            if not fields[name]:
                del fields[name]
        elif name in fields and (isinstance(value, list) or name in _STREAMED_FIELDS):
            fields[name] = fields[name] + value
        else:
            fields[name] = value
