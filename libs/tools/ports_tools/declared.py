"""The `tool` decorator: an annotated function becomes a tool, whether it is built in or comes from a plugin."""

import asyncio
import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

import anyio
from pydantic import BaseModel, JsonValue, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import CoreSchema
from pydantic_core.core_schema import ModelSchema

from ports_common.agents.caller_tools import SERVER_SEPARATOR, TOOL_NAME_PATTERN
from ports_common.agents.config import Area
from ports_common.auth.keys import Scope
from ports_common.base.errors import Refusal, StatementTimeout, Unavailable, describe_problems
from ports_common.base.text import JsonObject, clean_json, clean_text, dump_json, surely_clean
from ports_tools.passages import Passage
from ports_tools.tool import Effect, OutcomeUnknown, ToolContext, ToolError

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT_SECONDS = 60.0
TOOL_NAME = re.compile(TOOL_NAME_PATTERN)
# Apart from the event loop's own few threads, which look up host names.
_THREADS = anyio.CapacityLimiter(256)


@dataclass(frozen=True, eq=False)
class DeclaredTool:
    """A `Tool` that runs in Ports' own process."""

    name: str
    description: str
    area: Area
    effect: Effect
    # Over MCP the key needs every one of these. In a run, the agent's version authorises the tool instead.
    scopes: tuple[Scope, ...]
    approval: bool | Callable[[Any], bool]
    timeout_seconds: float
    cites: bool
    input_schema: JsonObject
    output_schema: JsonObject
    input_model: type[BaseModel]
    output_model: type[BaseModel]
    function: Callable[[ToolContext, Any], Awaitable[object]]
    unusable: None = None

    def problem_with(self, arguments: JsonObject) -> str | None:
        try:
            self._parse(arguments)
        except ToolError as error:
            return str(error)
        return None

    def needs_approval(self, arguments: JsonObject) -> bool:
        if isinstance(self.approval, bool):
            return self.approval
        try:
            return bool(self.approval(self._parse(arguments)))
        except Exception:
            log.exception("the approval rule of %s failed, so the call waits for approval", self.name)
            return True

    async def call(self, context: ToolContext, arguments: JsonObject) -> JsonValue:
        parsed = self._parse(arguments)
        try:
            result = self.output_model.model_validate(await self.function(context, parsed))
            dumped = result.model_dump(mode="json", by_alias=True)
            output: JsonValue = dumped if surely_clean(dumped) else clean_json(dumped)
        except StatementTimeout as error:
            # Its transaction was rolled back, but the tool may have done something before that.
            raise (ToolError if self.effect is Effect.READ_ONLY else OutcomeUnknown)(error.detail) from None
        except (OutcomeUnknown, Unavailable):
            raise
        except (ToolError, Refusal) as error:
            raise ToolError(clean_text(str(error))) from None
        except Exception:
            log.exception("the tool %s failed", self.name)
            if self.effect is not Effect.READ_ONLY:
                raise OutcomeUnknown(f"{self.name} failed, perhaps after taking effect.") from None
            raise ToolError(f"{self.name} failed. The operator's log has the cause.") from None
        return output

    def _parse(self, arguments: JsonObject) -> BaseModel:
        try:
            return self.input_model.model_validate_json(dump_json(arguments))
        except ValidationError as error:
            raise ToolError(describe_problems(error.errors())) from None
        except Exception:
            log.exception("a validator of %s failed", self.name)
            raise ToolError("The arguments could not be checked. The operator's log has the cause.") from None


def tool(
    *,
    name: str | None = None,
    area: Area | str = Area.PLUGINS,
    scopes: Sequence[Scope | str] = (Scope.AGENTS_RUN,),
    effect: Effect = Effect.SIDE_EFFECT,
    approval: bool | Callable[[Any], bool] = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Callable[[Callable[[ToolContext, Any], object]], DeclaredTool]:
    """Declare `def name(context: ToolContext, arguments: Model) -> Model`, `async` or not, as a tool.

    Its docstring is what the model reads. `approval` is True, or a predicate on the parsed arguments.
    """

    def declare(function: Callable[[ToolContext, Any], object]) -> DeclaredTool:
        tool_name = name or function.__name__
        if not TOOL_NAME.fullmatch(tool_name) or SERVER_SEPARATOR in tool_name:
            raise ValueError(f"{tool_name!r}: a tool's name must match {TOOL_NAME.pattern} and hold no `__`")
        if not (description := inspect.getdoc(function)):
            raise ValueError(f"{tool_name} needs a docstring, which tells the model what it does")
        if not scopes or timeout_seconds <= 0:
            raise ValueError(f"{tool_name} needs at least one scope and a positive timeout_seconds")
        input_model, output_model = second_parameter(function), get_type_hints(function).get("return")
        if not (isinstance(output_model, type) and issubclass(output_model, BaseModel)):
            raise TypeError(f"{tool_name} must be annotated as returning a Pydantic model")
        return DeclaredTool(
            name=tool_name,
            description=description,
            area=Area(area),
            effect=Effect(effect),
            scopes=tuple(map(Scope, scopes)),
            approval=approval,
            timeout_seconds=timeout_seconds,
            cites=_holds_passage(output_model.__pydantic_core_schema__),
            input_schema=_schema_of(input_model, "validation"),
            output_schema=_schema_of(output_model, "serialization"),
            input_model=input_model,
            output_model=output_model,
            function=contained(function),
        )

    return declare


def second_parameter(function: Callable[..., object]) -> type[BaseModel]:
    """The model with which the parameter after the context is annotated."""
    names = list(inspect.signature(function).parameters)
    model = get_type_hints(function).get(names[1]) if len(names) == 2 else None
    if isinstance(model, type) and issubclass(model, BaseModel):
        return model
    raise TypeError(f"{function.__name__} must take a context and one parameter annotated with a Pydantic model")


def contained(function: Callable[[Any, Any], object]) -> Callable[[Any, Any], Awaitable[object]]:
    """Keep a function's faults its own. A plain one gets a thread, so that blocking holds up no run and no lease."""

    async def run(context: object, arguments: object) -> object:
        try:
            if inspect.iscoroutinefunction(function):
                return await function(context, arguments)
            return await anyio.to_thread.run_sync(
                function, context, arguments, abandon_on_cancel=True, limiter=_THREADS
            )
        except (SystemExit, asyncio.CancelledError) as error:
            # A call to sys.exit, or awaiting something that was cancelled, is a failure and no request to stop.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RuntimeError(f"{function.__name__} raised {type(error).__name__}") from error

    return run


def _holds_passage(part: object) -> bool:
    if isinstance(part, dict):
        return _holds_passage(list(part.values()))
    if isinstance(part, list | tuple):
        return any(map(_holds_passage, part))
    return isinstance(part, type) and issubclass(part, Passage)


class _Untitled(GenerateJsonSchema):
    """A title only repeats a name, and every call to the model would pay for it."""

    def field_title_should_be_set(self, schema: CoreSchema | Any) -> bool:
        return False

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        generated.pop("title", None)
        return generated


def _schema_of(model: type[BaseModel], mode: JsonSchemaMode) -> JsonObject:
    # A recursive model is a bare `$ref`, but providers and MCP want the type at the top.
    return {"type": "object", **model.model_json_schema(mode=mode, schema_generator=_Untitled)}
