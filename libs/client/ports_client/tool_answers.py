"""Carries out one claimed call, and words its answer so that Ports knows whether it took effect."""

import asyncio
import inspect
import json
import logging
from concurrent.futures import Executor
from contextvars import copy_context
from functools import partial
from traceback import format_exception_only

from pydantic_core import to_jsonable_python

from ports_client.errors import ToolError
from ports_client.models import ClaimedWait
from ports_client.options import AnswerOptions
from ports_client.served_tool import ServedTool

log = logging.getLogger("ports_client")

# The API's limits on an answer.
MAX_RESULT_BYTES = 256 * 1024
MAX_ERROR_CHARACTERS = 20_000
SHOWN_OF_A_LARGE_RESULT_CHARACTERS = 10_000


async def carry_out(tool: ServedTool, call: ClaimedWait, threads: Executor) -> AnswerOptions:
    try:
        arguments = tool.arguments_from(call.input, call.context)
    except ToolError as error:
        return _failure(str(error))
    except Exception as error:
        log.exception("The arguments of %s in run %s could not be read.", tool.name, call.run_id)
        return _failure(f"The call was not made, since its arguments could not be read: {_described(error)}")
    try:
        result = await _call(partial(tool.function, **arguments), threads)
    except ToolError as error:
        return _failure(str(error))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        log.exception("%s failed in run %s, and may have taken effect.", tool.name, call.run_id)
        return {**_failure(_described(error)), "outcome_unknown": True}
    return _success(call, result)


def without_its_result(call: ClaimedWait, why: str, start: str = "") -> AnswerOptions:
    """Not an error, which would tell the model that it may make the call again."""
    log.error("%s was carried out in run %s, but its result cannot be sent: %s", call.tool_name, call.run_id, why)
    told = f"The call was carried out, but its result could not be sent: {why[:MAX_ERROR_CHARACTERS]}"
    return {"output": f"{told}\nIt starts: {start}" if start else told}


async def _call(function: partial[object], threads: Executor) -> object:
    def in_a_thread() -> object:
        try:
            return function()
        except StopIteration as error:  # a future cannot hold one, and would never be done
            raise RuntimeError("the function raised StopIteration") from error

    if inspect.iscoroutinefunction(function):
        return await function()
    result = await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, in_a_thread)
    # A plain decorator can hide that a function is async.
    return await result if inspect.isawaitable(result) else result


def _success(call: ClaimedWait, result: object) -> AnswerOptions:
    try:
        output = to_jsonable_python(result)
        # JSON has no NaN or Infinity, so they become text.
        output = json.loads(json.dumps(output), parse_constant=str)
        text = json.dumps(output, ensure_ascii=False, separators=(",", ":"))
    except Exception as error:
        return without_its_result(call, _described(error))
    if len(text.encode(errors="replace")) > MAX_RESULT_BYTES:
        why = f"it is over {MAX_RESULT_BYTES:,} bytes of JSON."
        return without_its_result(call, why, text[:SHOWN_OF_A_LARGE_RESULT_CHARACTERS])
    return {"output": output}


def _failure(message: str) -> AnswerOptions:
    return {"error": message.strip()[:MAX_ERROR_CHARACTERS] or "The call failed."}


def _described(error: BaseException) -> str:
    return "".join(format_exception_only(error)).strip()
