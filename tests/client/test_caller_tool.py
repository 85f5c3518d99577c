"""What the model is shown of a function."""

from __future__ import annotations

from functools import wraps
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import Field

from ports_client import Ports, ToolContext, ToolError, caller_tool
from ports_client.served_tool import ServedTool

if TYPE_CHECKING:
    from decimal import Decimal


def logged(function):
    @wraps(function)
    def wrapper(*arguments, **options):
        return function(*arguments, **options)

    return wrapper


class Shop:
    @logged
    def refund(
        self,
        order: str,
        schema: Annotated[int, Field(gt=0, description="Its own.")],
        by: Literal["card", "credit"] = "card",
        *,
        context: ToolContext | None = None,
    ) -> Decimal:
        """Refund an order.

        Args:
            order (str): Its number,
                such as: A1001.
            schema: Not this.

        Returns:
            What was paid.
        """


def test_the_entry_comes_from_the_signature_and_the_docstring():
    assert caller_tool(Shop().refund, effect="idempotent", timeout_seconds=5) == {
        "name": "refund",
        "description": "Refund an order.\n\nReturns:\n    What was paid.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "order": {"type": "string", "description": "Its number, such as: A1001."},
                "schema": {"type": "integer", "exclusiveMinimum": 0, "description": "Its own."},
                "by": {"type": "string", "enum": ["card", "credit"], "default": "card"},
            },
            "required": ["order", "schema"],
            "additionalProperties": False,
        },
        "effect": "idempotent",
        "timeoutSeconds": 5,
    }


def test_parameters_may_be_described_as_sphinx_does():
    def find(words):
        """Find it.

        :param str words: What to look for.
        """

    entry = caller_tool(find)
    assert entry["description"] == "Find it."
    assert entry["inputSchema"]["properties"] == {"words": {"description": "What to look for."}}


def test_the_model_cannot_give_the_context():
    with pytest.raises(ToolError, match="context: Unexpected keyword argument"):
        ServedTool(Shop().refund).arguments_from({"order": "A1", "schema": 1, "context": {"subject": "bo"}}, {})


def test_what_cannot_be_a_tool_is_refused_before_any_request():
    def anything(**options): ...

    def lazy():
        yield

    refund = Shop().refund
    refusals = {"Define it with": [lambda: 1], "`options`": [anything], "yields": [lazy], "same name": [refund] * 2}
    with Ports("http://127.0.0.1", "eli_sk_x") as ports:
        for cause, functions in refusals.items():
            with pytest.raises((TypeError, ValueError), match=cause):
                ports.serve_tools("helper", functions)
