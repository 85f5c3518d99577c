"""The default driver: any provider that litellm speaks to."""

import os
from dataclasses import dataclass
from typing import Any

import aiohttp

from ports_common.base.errors import StartupError
from ports_common.base.text import dump_json, load_json
from ports_models.bills import Progress
from ports_models.calls import ModelFailure, ModelReply, ModelRequest, TextListener
from ports_models.drivers import failures
from ports_models.drivers.chat_format import ReplyBuilder, chat_messages, read_usage, tool_fields
from ports_models.drivers.exchange import Exchange
from ports_models.drivers.litellm_setup import litellm
from ports_models.price_map import KnownModel
from ports_models.slots import Slot

# OpenAI's Responses API takes no less, and litellm would raise a lower limit to this without saying so.
MIN_OUTPUT_TOKENS = 16
MIN_SECRET_CHARACTERS = 8

# Sent to an `apiBase` without `apiKeyEnv`, so that the provider's own key never goes to another server unasked.
_NO_KEY = "no-key"
_NEED_SOME_KEY = frozenset({"openai", "anthropic", "gemini"})
# These have other ways to authenticate than a key in a variable, or need none.
_KEY_OPTIONAL = frozenset({"azure", "azure_ai", "bedrock", "sagemaker", "vertex_ai", "ollama_chat", "hosted_vllm"})
_SIGNATURE_IN_ID = "__thought__"
_CACHE_MARKER = {"type": "ephemeral"}


@dataclass(frozen=True)
class Route:
    provider: str
    model: str


def find_route(slot: Slot) -> Route:
    try:
        model, provider, _, _ = litellm.get_llm_provider(slot.model)
    except Exception:
        raise StartupError("litellm knows no such provider. Write PROVIDER/MODEL, as in openai/my-model") from None
    if provider not in ("ollama", "ollama_chat"):
        return Route(provider, model)
    # About a model that is not in its map, litellm asks Ollama during each call, and blocks the event loop to do so.
    entry = {"litellm_provider": "ollama_chat", "mode": "chat", "input_cost_per_token": 0, "output_cost_per_token": 0}
    litellm.model_cost.setdefault(f"ollama_chat/{model}", entry)
    # `ollama/` is the older endpoint, which has no tool calls.
    return Route("ollama_chat", model)


class LitellmDriver:
    def __init__(
        self, slot: Slot, route: Route, known: KnownModel, api_key: str | None, session: aiohttp.ClientSession
    ) -> None:
        self._session = session
        self._route = route
        self._mark_cache = known.takes_cache_markers and slot.prompt_caching
        self._secrets = [api_key] if api_key else _secrets_in_environment()
        options = {**slot.sampling, **_thinking(slot, known)}
        if known.context_tokens is None:
            # litellm cannot know what a model outside its map takes, so the operator's word stands.
            options["allowed_openai_params"] = list(slot.sampling) if route.provider == "openai" else []
        self.min_output_tokens = max(MIN_OUTPUT_TOKENS, _thinking_budget(route, known, options) + 1)
        self._arguments: dict[str, Any] = {
            **options,
            "model": f"{route.provider}/{route.model}",
            "api_base": slot.api_base,
            "api_key": api_key or _default_key(slot, route),
            "timeout": slot.timeout_seconds,
            "max_retries": 0,
        }
        self._extra_body = slot.extra_body
        if route.provider == "ollama_chat":
            self._arguments["num_ctx"] = slot.context_tokens or known.context_tokens

    async def complete(self, request: ModelRequest, on_text: TextListener | None, progress: Progress) -> ModelReply:
        reply = ReplyBuilder(request, on_text, progress)
        with Exchange(self._session, self._secrets, progress, streamed=on_text is not None) as exchange:
            try:
                if on_text is None:
                    response = await litellm.acompletion(**self._call_arguments(request))
                    _add(reply, response.choices[0], response.choices[0].message, "message")
                    usage = getattr(response, "usage", None) if "counted" in exchange.markers else None
                else:
                    usage = await self._stream(request, reply)
                reply.usage = read_usage(usage and usage.model_dump(warnings=False))
                if (reasons := exchange.finish_reasons()) is not None:
                    reply.finish_reasons = reasons
                if "refusal" in exchange.markers:
                    reply.finish_reasons.add("refusal")
                if exchange.failure is None:
                    return reply.build()
            except Exception as error:
                raise self._failure(error, exchange, progress) from None
            raise self._failure(exchange.failure, exchange, progress)

    async def _stream(self, request: ModelRequest, reply: ReplyBuilder) -> Any:
        arguments = self._call_arguments(request)
        stream = await litellm.acompletion(**arguments, stream=True, stream_options={"include_usage": True})
        try:
            async for chunk in stream:
                if chunk.choices:
                    _add(reply, chunk.choices[0], chunk.choices[0].delta, "delta")
        finally:
            await stream.aclose()
        # The last chunks are litellm's own: it makes up a finish reason and a usage where the provider sent none.
        if not (stream.finish_evidence.by_choice or stream.finish_evidence.unindexed):
            reply.finish_reasons.clear()
        return stream.final_usage()

    def _call_arguments(self, request: ModelRequest) -> dict[str, Any]:
        # Ollama has no way to forbid calls, and nothing that depends on the tools staying the same.
        tools = {} if self._route.provider == "ollama_chat" and not request.allow_tools else tool_fields(request)
        extra = {"extra_body": self._extra_body} if self._extra_body else {}
        # A copy, since litellm rewrites messages and schemas in place.
        fields = load_json(dump_json({"messages": chat_messages(request), **tools, **extra}))
        if self._mark_cache:
            _add_cache_markers(fields["messages"], continues=bool(request.tools) and request.allow_tools)
        if "tool_choice" in fields:
            # Where a provider cannot forbid calls, as on Bedrock, the call goes ahead without that.
            fields["drop_params"] = True
        return {**self._arguments, **fields, "max_tokens": request.max_tokens}

    def _failure(self, error: Exception, exchange: Exchange, progress: Progress) -> ModelFailure:
        if not progress.streamed_bytes and (reported := exchange.reported_error()):
            return failures.refused_in_reply(reported.as_json, self._secrets)
        if exchange.failure:
            return exchange.failure
        if progress.sent_at is not None:
            return failures.broken(error, self._secrets)
        status = getattr(error, "status_code", None)
        if isinstance(status, int) and 400 <= status < 500:
            return failures.refused(status, {}, str(error), self._secrets)
        return failures.never_sent(error, self._secrets)


def _add(reply: ReplyBuilder, choice: Any, part: Any, kind: str) -> None:
    """Hand on one message or delta, without the copies that litellm keeps of its fields."""
    message = part.model_dump(exclude_none=True, warnings=False)
    fields = message.get("provider_specific_fields") or {}
    for copy in ("thinking_blocks", "reasoning_content", "reasoning"):
        fields.pop(copy, None)
    if refusal := fields.pop("refusal", None):
        message["refusal"] = refusal
    for call in message.get("tool_calls") or ():
        call_id, _, signature = (call.get("id") or "").partition(_SIGNATURE_IN_ID)
        if signature:
            # Gemini's signature is kept once, beside the call, and not again in every mention of its id.
            call["id"] = call_id
            call["provider_specific_fields"] = {"thought_signature": signature}
            fields.pop("thought_signatures", None)
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    reply.add({"choices": [{kind: message, "finish_reason": choice.finish_reason, "native_finish_reason": native}]})


def _add_cache_markers(messages: list[dict[str, Any]], *, continues: bool) -> None:
    """Mark the system prompt, the end of the previous request, and this one's end if a later call will read it."""
    replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    places = {0} if messages[0]["role"] == "system" else set()
    if continues:
        places |= {len(messages) - 1, *(place - 1 for place in replies[-1:])}
    for place in places:
        if messages[place].get("content"):
            messages[place]["cache_control"] = dict(_CACHE_MARKER)


def _thinking(slot: Slot, known: KnownModel) -> dict[str, Any]:
    if slot.thinking:
        return {"thinking": {"type": "adaptive"}} if known.adaptive_thinking else {}
    if known.always_thinks:
        raise StartupError("thinking: this model always thinks. Use `reasoningEffort: low` to have it think less")
    return {"thinking": {"type": "disabled"}} if known.thinks_by_default else {}


def _thinking_budget(route: Route, known: KnownModel, options: dict[str, Any]) -> int:
    """The tokens that an older Claude model sets aside to think. Options that the model refuses stop the start."""
    if not known.takes_sampling and (refused := options.keys() & {"temperature", "top_p"}):
        raise StartupError(f"this model takes no {min(refused).replace('top_p', 'topP')}")
    try:
        mapped = litellm.utils.get_optional_params(model=route.model, custom_llm_provider=route.provider, **options)
    except Exception as error:
        reason = failures.redact(str(error), ()).removeprefix("litellm.UnsupportedParamsError: ").split(" To drop")[0]
        raise StartupError(f"this model does not take the slot's options: {reason}") from None
    thinking = mapped.get("thinking")
    return int(thinking.get("budget_tokens", 0)) if isinstance(thinking, dict) else 0


def _default_key(slot: Slot, route: Route) -> str | None:
    """For a slot without `apiKeyEnv`. None leaves litellm to read the provider's usual variable."""
    if slot.api_base is not None:
        return _NO_KEY if route.provider in _NEED_SOME_KEY else None
    if route.provider not in _KEY_OPTIONAL:
        report = litellm.validate_environment(f"{route.provider}/{route.model}")
        missing = [name for name in report["missing_keys"] if name.endswith(("_KEY", "_TOKEN"))]
        if missing and not report["keys_in_environment"]:
            raise StartupError(f"set the environment variable {' or '.join(missing)} to the provider's key")
    return None


def _secrets_in_environment() -> list[str]:
    """Whichever of these litellm picks, it stays out of error messages."""
    values = (value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN", "_SECRET")))
    return [value for value in values if len(value) >= MIN_SECRET_CHARACTERS]
