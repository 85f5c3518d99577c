"""Rules that make a call wait for a person, by its arguments."""

import hashlib
from typing import Annotated, Self

from pydantic import Field, model_validator

from ports_common.base.shapes import NOT_BLANK, InputShape
from ports_common.base.text import JsonObject, dump_json
from ports_common.validation.expressions import MAX_CHARACTERS, check_expression, evaluate

VARIABLES = ("input", "subject", "metadata")

ToolPattern = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_.*-]{1,200}$")]
Expression = Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS), NOT_BLANK]


class ApprovalRule(InputShape):
    """Its expressions are CEL over `input`, `subject` and `metadata`. One that cannot be evaluated asks."""

    tool: ToolPattern
    when: Expression | None = None
    """A call for which this is true waits for a person."""
    once_per: Expression | None = None
    """A second call of the tool with this value, from any run of the workspace, waits for a person."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.when is None and self.once_per is None:
            raise ValueError("give `when` or `oncePer`. To ask about every call, name the tool in requireApproval")
        return self

    def check(self) -> None:
        for name, expression in (("when", self.when), ("oncePer", self.once_per)):
            try:
                if expression:
                    check_expression(expression, VARIABLES)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

    def asks(self, variables: JsonObject) -> bool:
        """Whether a person must look at this call, whatever other calls there have been."""
        try:
            if self.when is not None and evaluate(self.when, variables) is not False:
                return True
        except ValueError:
            return True
        return self.once_per is not None and self.once_key("", variables) is None

    def once_key(self, tool_name: str, variables: JsonObject) -> str | None:
        """These are stored, so the derivation must never change. None if the rule gives the call no value."""
        try:
            value = evaluate(self.once_per, variables) if self.once_per else None
        except ValueError:
            return None
        return None if value is None else hashlib.sha256(dump_json([tool_name, _plain(value)]).encode()).hexdigest()


def _plain(value: object) -> object:
    """A model may write one order as 1001, 1001.0 or " 1001", and an id in either case."""
    if isinstance(value, dict):
        return [[key, _plain(value[key])] for key in sorted(value, key=str)]
    if isinstance(value, list):
        return list(map(_plain, value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip().casefold()
