"""A plain typed function as a tool: its description for the model, and its arguments from the model's JSON."""

import inspect
import json
import re
from collections.abc import Callable
from inspect import Parameter
from typing import Any, Literal, cast, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from ports_client.docstrings import read_docstring
from ports_client.errors import ToolError
from ports_client.shapes import Reply

_TOOL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")


class ToolApproval(Reply):
    id: str
    decided_by: str | None = None
    """`key:ID` or `user:ID`."""
    actor: str | None = None
    note: str | None = None


class ToolContext(Reply):
    """Whose call it is. A served function gets it in a parameter of this type, which the model cannot influence."""

    workspace_id: str
    run_id: str
    agent: str
    idempotency_key: str
    """The same on every attempt at one call."""
    subject: str | None = None
    metadata: dict[str, str] = {}  # noqa: RUF012 (Pydantic copies it)
    client_metadata: dict[str, str] = {}  # noqa: RUF012
    """A browser chose this, so never trust it."""
    approval: ToolApproval | None = None
    """None for a call that needed none."""


def caller_tool(
    function: Callable[..., object],
    *,
    effect: Literal["read_only", "idempotent", "side_effect"] = "side_effect",
    timeout_seconds: float | None = None,
) -> dict[str, Any]:
    """The function's entry for an agent's `callerTools`, from its name, signature and docstring."""
    entry = ServedTool(function).described() | {"effect": effect}
    return entry if timeout_seconds is None else entry | {"timeoutSeconds": timeout_seconds}


class ServedTool:
    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", "")
        if not _TOOL_NAME.fullmatch(self.name):
            raise TypeError(f"{function!r} has no `__name__` that a tool can have. Define it with `def`.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{self.name}() yields. A tool returns its result.")
        parameters = _parameters_of(function)
        self._context_names = [p.name for p in parameters if ToolContext in (p.annotation, *get_args(p.annotation))]
        self._arguments = _validator_of([p for p in parameters if p.name not in self._context_names])

    def described(self) -> dict[str, Any]:
        description, by_parameter = read_docstring(inspect.getdoc(self.function) or "")
        schema = self._arguments.json_schema(schema_generator=_WithoutFieldTitles)
        for name, field in schema["properties"].items():
            if name in by_parameter:
                field.setdefault("description", by_parameter[name])
        return {"name": self.name, "description": description, "inputSchema": schema}

    def arguments_from(self, input: object, context: object) -> dict[str, Any]:
        """Raises ToolError for input that does not fit the signature."""
        try:
            # As JSON, since that is how even a strict model takes a date or a UUID from text.
            arguments = self._arguments.validate_json(json.dumps(input or {}))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolError(f"The arguments are not valid. {'; '.join(problems)}") from None
        return arguments | {name: ToolContext.model_validate(context) for name in self._context_names}


class _WithoutFieldTitles(GenerateJsonSchema):
    """A title only repeats its field's name, in tokens that every model call pays for."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _parameters_of(function: Callable[..., object]) -> list[Parameter]:
    """With their annotations evaluated. That of the result is left alone, since it may be for type checkers only."""
    parameters = inspect.signature(function).parameters.values()
    for each in parameters:
        if each.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            raise TypeError(f"A tool's arguments have names, so `{each.name}` of {function.__name__}() cannot be one.")

    def annotated() -> None: ...

    annotated.__annotations__ = {p.name: p.annotation for p in parameters if p.annotation is not Parameter.empty}
    hints = get_type_hints(annotated, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)
    return [p.replace(kind=Parameter.KEYWORD_ONLY, annotation=hints.get(p.name, Any)) for p in parameters]


def _validator_of(parameters: list[Parameter]) -> TypeAdapter[dict[str, Any]]:
    """Pydantic validates a call by making it, so it is given a function that only hands its arguments back."""

    def arguments(**values: Any) -> dict[str, Any]:
        return values

    vars(arguments)["__signature__"] = inspect.Signature(parameters)
    arguments.__annotations__ = {each.name: each.annotation for each in parameters}
    return TypeAdapter(cast(Any, arguments))
