"""Gemini's generateContent format, with thought signatures."""

import base64
import hashlib
import json
import re

from tests.support.model_server.scripts import Call, Message, Request, count_tokens, require, user_messages

MODEL = "gemini/gemini-3.5-flash"
BASE_PATH = "/v1beta"

_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
# In place of a signature, this switches the API's check off and loses the reasoning.
_PLACEHOLDER = base64.b64encode(b"skip_thought_signature_validator").decode()
_FIELDS = {"contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "safetySettings"}
_PART_FIELDS = {"inlineData", "text", "thought", "thoughtSignature", "functionCall", "functionResponse"}
_FINISH_REASONS = {"length": "MAX_TOKENS", "refusal": "PROHIBITED_CONTENT", "content_filter": "SAFETY"}
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def _camel(fields):
    """The API takes each field's name in either spelling."""
    return {re.sub(r"_(\w)", lambda match: match[1].upper(), name): value for name, value in fields.items()}


def parse(path, raw):
    route = re.fullmatch(r"v1beta/models/(.+):(generateContent|streamGenerateContent)", path)
    require(route, f"Unknown path /{path}")
    body = _camel(raw)
    require(body.keys() <= _FIELDS, f"Unknown names: {sorted(body.keys() - _FIELDS)}")
    tools = {}
    for tool in body.get("tools", ()):
        for function in map(_camel, _camel(tool)["functionDeclarations"]):
            name = function["name"]
            require(_NAME.fullmatch(name) and name not in tools, f"Invalid or repeated function name {name!r}")
            unknown = re.search(r'"(\$ref|\$defs|additionalProperties)":', json.dumps(function.get("parameters")))
            require(not unknown, f"Unknown name in the parameters of {name}: {unknown}")
            tools[name] = function.get("parameters") or function.get("parametersJsonSchema") or {}
    mode = _camel(body.get("toolConfig", {})).get("functionCallingConfig", {}).get("mode", "AUTO")
    require(tools or "toolConfig" not in body, "Function calling config is set without function declarations")
    system = "\n".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
    limit = _camel(body.get("generationConfig", {})).get("maxOutputTokens")
    choice = {"AUTO": "auto", "NONE": "none"}.get(mode, "required")
    return Request(route[1], system, _messages(body), tools, choice, limit, route[2].startswith("stream"), raw)


def _messages(body):
    messages, unanswered = [], ()
    for content in body["contents"]:
        parts = [_camel(part) for part in content["parts"]]
        require(parts, "contents.parts must not be empty")
        for part in parts:
            require(part.keys() <= _PART_FIELDS, f"Unknown names in a part: {sorted(part.keys() - _PART_FIELDS)}")
            require(part.get("text") != "" or "thoughtSignature" in part, "A text part must not be empty")
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        matched = [response["name"] for response in responses] == [call.name for call in unanswered]
        require(matched, "Each function call needs one function response in the next turn, in the same order")
        for call, response in zip(unanswered, responses, strict=True):
            result = response["response"]
            text = result["content"] if result.keys() == {"content"} else result
            text = text if isinstance(text, str) else json.dumps(text, separators=(",", ":"), ensure_ascii=False)
            messages.append(Message("tool", text, call_id=call.id))
        texts = [part["text"] for part in parts if "text" in part and not part.get("thought")]
        calling = [part for part in parts if "functionCall" in part]
        functions = [part["functionCall"] for part in calling]
        unanswered = tuple(Call(call["name"], call.get("args", {}), call.get("id")) for call in functions)
        if content.get("role", "user") == "user":
            messages += user_messages(_said(part) for part in parts if "functionResponse" not in part)
            continue
        require(content["role"] == "model" and messages, "A model turn must follow a user turn")
        require(all(_NAME.fullmatch(call.name) for call in unanswered), "Invalid name in a function call")
        signature = calling[0].get("thoughtSignature") if calling else _signature(messages)
        problem = "Function call is missing its thought_signature, or has a corrupted one"
        require(signature in (_signature(messages), _PLACEHOLDER), problem)
        unsigned = problem if signature == _PLACEHOLDER else None
        messages.append(Message("assistant", "".join(texts), unanswered, unsigned=unsigned))
    require(not unanswered and messages[-1].role != "assistant", "The last turn must be the user's")
    return messages


def _said(part):
    return (part["inlineData"]["mime_type"], part["inlineData"]["data"]) if "inlineData" in part else part["text"]


def _signature(earlier):
    """As long as a real one, and different for each turn."""
    return base64.b64encode(hashlib.shake_128(str(len(earlier)).encode()).digest(700)).decode()


def overflows(request, window):
    return request.input_tokens > window


def overflow_message(request, window):
    return f"The input token count ({request.input_tokens}) exceeds the maximum number of tokens allowed ({window})."


def error(status, message):
    return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}


def _response(request, parts, **fields):
    candidate = {"content": {"role": "model", "parts": parts} if parts else {"role": "model"}, "index": 0, **fields}
    return {"candidates": [candidate], "modelVersion": request.model, "responseId": "response-1"}


def _ending(request, reply, parts):
    reason = reply.reason_or(_FINISH_REASONS.get(reply.finish, "STOP"))
    response = _response(request, parts, **({"finishReason": reason} if reason else {}))
    if tokens := reply.usage:
        thoughts = min(count_tokens(reply.thinking or ""), tokens.output)
        response["usageMetadata"] = {
            "promptTokenCount": tokens.input,
            "cachedContentTokenCount": tokens.cache_read,
            "candidatesTokenCount": tokens.output - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": tokens.input + tokens.output,
        }
    return response


def _call_parts(request, reply):
    parts = [{"functionCall": {"name": call.name, "args": call.arguments_object}} for call in reply.calls]
    if parts:
        parts[0]["thoughtSignature"] = _signature(request.messages)
    return parts


def _thought_parts(reply):
    return [{"text": reply.thinking, "thought": True}] if reply.thinking else []


def plain(request, reply):
    text = [{"text": reply.text}] if reply.text else []
    return _ending(request, reply, _thought_parts(reply) + text + _call_parts(request, reply))


def stream(request, reply, words):
    before = [_response(request, [part]) for part in _thought_parts(reply)]
    after = [_response(request, [part]) for part in _call_parts(request, reply)]
    text = [_response(request, [{"text": word}]) for word in words]
    return before, text, [*after, _ending(request, reply, [{"text": ""}])]


def encode(event):
    return f"data: {json.dumps(event)}\r\n\r\n".encode()
