"""Turns whatever became of a tool call into its step, with as much of the result as the model can be shown."""

from bisect import bisect_right

from pydantic import JsonValue

from ports_common.agent_config import Area
from ports_common.citations import Source
from ports_common.runs import Step, StepKind, StepStatus
from ports_common.text import JsonObject, dump_json, shorten
from ports_tools.passages import find_passages
from ports_worker.loop import budget, compaction
from ports_worker.loop.records import ResultRecord
from ports_worker.loop.situation import Situation
from ports_worker.loop.state import Failure, OpenCall, RunState, result_text, source_of

# Even in UTF-8's widest characters a stored result then fits a gRPC message.
MAX_STORED_CHARACTERS = 250_000
MAX_SHOWN_BYTES = 100_000
MIN_SHOWN_BYTES = 500
# For what goes with a result: its framing, its notes, and the request to wrap up.
RESULT_MARGIN_BYTES = 400
MAX_ERROR_CHARACTERS = 4000
WIDEST_ESCAPE_BYTES = 6


def failed(
    call: OpenCall,
    situation: Situation,
    message: str,
    status: StepStatus = StepStatus.ERROR,
    *,
    outcome_unknown: bool = False,
) -> Step:
    output: JsonObject = {"error": shorten(message, MAX_ERROR_CHARACTERS)}
    return _result(call, situation, status, output | {"outcomeUnknown": True} if outcome_unknown else output)


def resolved(call: OpenCall, situation: Situation, output: JsonValue) -> Step:
    """A person gave the result, and the tool was not run."""
    return _result(call, situation, StepStatus.OK, output)


def succeeded(call: OpenCall, state: RunState, situation: Situation, output: JsonValue) -> Step:
    """Refs are assigned here, as results are taken in call order. A passage seen before keeps its number."""
    output, whole = _storable(output)
    cites = whole and situation.equipment.tools[call.name].cites
    new_refs: dict[Source, int] = {}
    for passage in find_passages(output) if cites else ():
        source = source_of(passage)
        if source not in state.refs:
            new_refs.setdefault(source, len(state.sources) + len(new_refs) + 1)
        passage["ref"] = state.refs.get(source) or new_refs[source]
    return _result(call, situation, StepStatus.OK, output, cites=cites, affordable=_affordable(state, situation))


def _affordable(state: RunState, situation: Situation) -> int:
    """The bytes of one result that the budgets can pay to read. Any more would leave the run without a wrap-up."""
    model = situation.equipment.model
    if isinstance(model, Failure):
        return MAX_SHOWN_BYTES
    room = budget.Left.of(state, situation).input_room(model) - state.transcript.size(situation.equipment.prompt).bound
    kept_for_later_calls = (len(state.open_calls) - 1) * (MIN_SHOWN_BYTES + RESULT_MARGIN_BYTES)
    return max(room - kept_for_later_calls - RESULT_MARGIN_BYTES, MIN_SHOWN_BYTES)


def _characters_within(text: str, limit: int) -> int:
    """The length of the longest start of `text` that takes at most `limit` bytes in a request, escapes included."""

    def size(length: int) -> int:
        return len(dump_json(text[:length]).encode()) - len('""')

    if len(text) * WIDEST_ESCAPE_BYTES <= limit or size(len(text)) <= limit:
        return len(text)
    return bisect_right(range(1, min(len(text), limit) + 1), limit, key=size)


def _storable(output: JsonValue) -> tuple[JsonValue, bool]:
    """The output as it is stored, and whether that is all of it."""
    text = result_text(output)
    if len(text) <= MAX_STORED_CHARACTERS:
        return output, True
    note = f"This result had {len(text)} characters. Only the first {MAX_STORED_CHARACTERS} are kept."
    return {"cut": note, "text": text[:MAX_STORED_CHARACTERS]}, False


def _result(
    call: OpenCall,
    situation: Situation,
    status: StepStatus,
    output: JsonValue,
    *,
    cites: bool = False,
    affordable: int = MAX_SHOWN_BYTES,
) -> Step:
    offer, model = situation.equipment.prompt.offers.get(call.name), situation.equipment.model
    kind = StepKind.MCP_CALL if offer and offer.area is Area.EXTERNAL else StepKind.TOOL_CALL
    window = MAX_SHOWN_BYTES if isinstance(model, Failure) else compaction.result_bytes(model)
    text, note = result_text(output), ""
    shown = _characters_within(text, min(MAX_SHOWN_BYTES, window, affordable))
    if shown < len(text):
        note += f"\n[This result was cut to its first {shown} characters. Ask for less at a time to see the rest.]"
    if call.edited:
        # The model's own message cannot be changed, and it would otherwise report what it asked for as done.
        arguments = shorten(dump_json(call.arguments), MAX_ERROR_CHARACTERS)
        note += f"\n[A reviewer changed the arguments of this call to {arguments}]"
    record = ResultRecord(cites=cites or None, shown_characters=shown if shown < len(text) else None, note=note or None)
    return Step(kind, call.name, status, call.id, call.arguments, output, replay=record.as_json() or None)
