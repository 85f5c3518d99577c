"""A run's state, which is nothing but its steps folded in order."""

from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pydantic import JsonValue

from ports_common.base.text import comparable, dump_json
from ports_common.runs.citations import Source
from ports_common.runs.steps import RESUME_STEP, ApprovalOutput, EffectState, ModelOutput, Step, StepKind, StepStatus
from ports_tools.passages import find_passages
from ports_worker.loop.effects import PastCall
from ports_worker.loop.history import Turn
from ports_worker.loop.records import (
    INPUT_GUARDRAIL,
    MODEL_RETRY,
    Budget,
    HarnessRecord,
    ReplyRecord,
    ResultRecord,
    RetryOutput,
    Verdict,
)
from ports_worker.loop.transcript import Transcript

MAX_RECENT_RESULTS = 20


@dataclass(frozen=True)
class Failure:
    code: str
    message: str


@dataclass
class OpenCall:
    """A tool call that the model has asked for and that has no result yet."""

    id: str
    provider_id: str
    name: str
    arguments: JsonValue
    # The reply ran out of tokens, so even arguments that parse may be incomplete.
    cut_off: bool
    # Among the calls of its reply, from 0.
    place: int = 0
    # An earlier call of its reply has the same tool and arguments.
    duplicate: bool = False
    # It is in the record of effects.
    is_effect: bool = False
    # Attempts with an unknown outcome since a person last decided.
    attempts: int = 0
    # It may have taken effect. Only a success, or a person's word that it went through, settles that.
    in_doubt: bool = False
    approval: ApprovalOutput | None = None
    # A reviewer replaced the model's arguments.
    edited: bool = False


@dataclass
class Draft:
    """A reply without tool calls, which becomes the answer if it passes the guardrails."""

    text: str
    cut_off: bool
    # Set when a budget forced this reply or cut it short. The run then ends with it, whatever the verdicts.
    budget: Budget | None
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    judgment: ModelOutput | None = None
    # The run failed over this draft and was resumed, which earns a correction even where no retry is configured.
    resumed: bool = False


class RunState:
    def __init__(self, task: str, earlier: Sequence[Turn] = ()) -> None:
        self.task = task
        self.transcript = Transcript(task, earlier)
        self.next_index = 0
        self.inherited_steps = 0
        # What counts against the budgets. Inherited steps add nothing.
        self.model_calls = 0
        self.tokens = 0
        self.cost_usd = Decimal(0)
        self.open_calls: deque[OpenCall] = deque()
        self.draft: Draft | None = None
        self._last_draft = self._last_text = ""
        # What the model said beside its open calls. It is worth nothing unless they all succeed as it asked for them.
        self._said_of_calls = ""
        # The calls that were not read-only, the thread's earlier ones included. A compaction must not take them away.
        self.effects = [call for turn in earlier for call in turn.calls if call.effect]
        # The whole of each result that the model was shown only part of, by call id.
        self.cut_results: dict[str, str] = {}
        # Evidence for the groundedness judge, which a compaction must not take away.
        self.recent_results: deque[str] = deque(maxlen=MAX_RECENT_RESULTS)
        self.sources: dict[int, Source] = {}
        self.refs: dict[Source, int] = {}
        self.corrections: Counter[str] = Counter()
        # These concern the next model call, and are cleared when one completes.
        self.failed_attempts = 0
        self.billed_attempts = 0
        self.outage_ms = 0
        self.overflows = 0
        self.cut_off_notes = 0
        # The wait before the next call, to the model or to a tool.
        self.retry_delay_ms = 0
        # A model call was aborted. Short of a cancel, that means that the run's time is up.
        self.aborted = False
        self.aborted_text = ""
        self.failure: Failure | None = None
        self.input_rejected: Failure | None = None

    @property
    def best_answer(self) -> str:
        """A reply that was meant as the answer, even a rejected one, beats whatever the model said along the way."""
        return self._last_draft or self._last_text

    def apply(self, step: Step) -> None:
        self.next_index += 1
        self.inherited_steps += step.inherited
        self.tokens += step.tokens_in + step.tokens_out
        self.cost_usd += step.cost_usd
        match step.kind:
            case StepKind.MODEL_CALL:
                self._apply_model_call(step)
            case StepKind.TOOL_CALL | StepKind.MCP_CALL:
                self._apply_result(step)
            case StepKind.APPROVAL:
                call = self.open_calls[0]
                call.edited |= step.input != call.arguments
                call.approval, call.arguments = ApprovalOutput.model_validate(step.output), step.input
                call.in_doubt |= call.approval.reason == "outcome_unknown"
                call.attempts = self.retry_delay_ms = 0
            case StepKind.GUARDRAIL:
                self._apply_verdict(step)
            case StepKind.RETRY:
                self._apply_retry(step)

    def _apply_model_call(self, step: Step) -> None:
        output = ModelOutput.model_validate(step.output)
        self.failed_attempts = self.billed_attempts = self.outage_ms = self.retry_delay_ms = 0
        if step.status == StepStatus.CANCELLED:
            self.aborted, self.aborted_text = not step.inherited, output.text
            return
        if step.replay is not None:
            self.model_calls += not step.inherited
        if output.purpose == "compaction" and step.status == StepStatus.OK:
            self._apply_notes(HarnessRecord.model_validate(step.replay))
            return
        if step.replay is not None:
            self.overflows = 0
        if self.draft and output.purpose == "groundedness":
            self.draft.judgment = output
        elif step.status == StepStatus.ERROR:
            self.failure = Failure(output.code or "model_error", output.error or "")
        else:
            self._apply_reply(output, ReplyRecord.model_validate(step.replay), step.effects or {})

    def _apply_notes(self, record: HarnessRecord) -> None:
        if record.handover:
            self.transcript, self.overflows, self.cut_off_notes = Transcript(self.task + record.handover), 0, 0
        else:
            self.cut_off_notes += 1

    def _apply_reply(self, output: ModelOutput, record: ReplyRecord, effects: Mapping[str, EffectState]) -> None:
        self.transcript.add_reply(record)
        cut_off, wrap_up = output.finish == "length", output.purpose == "wrap_up"
        if wrap_up or not output.tool_calls:
            text = "" if output.tool_calls else output.text  # the calls of a wrap-up never run
            self.draft = Draft(text, cut_off, record.budget if wrap_up or cut_off else None)
            self._last_draft = text if text.strip() else self._last_draft
            return
        self._said_of_calls = output.text
        seen: set[Hashable] = set()
        for place, (call, provider_id) in enumerate(zip(output.tool_calls, record.provider_ids, strict=True)):
            asked = (call.name, comparable(call.input))
            self.open_calls.append(
                OpenCall(
                    call.call_id,
                    provider_id,
                    call.name,
                    call.input,
                    cut_off,
                    place,
                    asked in seen,
                    call.call_id in effects,
                )
            )
            seen.add(asked)

    def _apply_result(self, step: Step) -> None:
        call, record = self.open_calls.popleft(), ResultRecord.model_validate(step.replay or {})
        self.retry_delay_ms = 0
        if step.status != StepStatus.OK or call.edited or EffectState.NOT_RUN in (step.effects or {}).values():
            self._said_of_calls = ""
        if not self.open_calls and self._said_of_calls.strip():
            self._last_text = self._said_of_calls
        for passage in find_passages(step.output) if record.cites else ():
            ref: Any = passage["ref"]
            self.sources[ref] = source_of(passage)
            self.refs[self.sources[ref]] = ref
        whole = result_text(step.output)
        if record.shown_characters is not None:
            self.cut_results[call.id] = whole
        text = whole[: record.shown_characters] + (record.note or "")
        if step.effects:
            self.effects.append(PastCall(call.id, call.name, call.arguments, text, step.effects[call.id]))
        self.recent_results.append(text)
        self.transcript.add_result(call.provider_id, text)

    def _apply_verdict(self, step: Step) -> None:
        if step.inherited:  # a fork may have other rules, so it reaches its own verdicts
            return
        verdict = Verdict.model_validate(step.output)
        if step.name == INPUT_GUARDRAIL and verdict.verdict == "fail":
            self.input_rejected = Failure("input_invalid", " ".join(verdict.reasons))
        elif self.draft:
            self.draft.verdicts[step.name] = verdict

    def _apply_retry(self, step: Step) -> None:
        if step.name == RESUME_STEP and not step.call_id:
            self.failure, self.failed_attempts, self.overflows = None, 0, 0
            self.corrections.clear()
            if self.draft and not step.inherited:
                self.draft.resumed = True
            return
        output = RetryOutput.model_validate(step.output)
        if step.call_id:
            call = self.open_calls[0]
            call.attempts, call.in_doubt, self.retry_delay_ms = call.attempts + 1, True, output.delay_ms or 0
        elif output.correction is not None:
            self.transcript.add_user(output.correction)
            self.corrections[step.name] += not step.inherited
            self.draft = None
        elif step.name == MODEL_RETRY and not step.inherited:
            if output.reason == "context_window":
                self.overflows += 1
            else:
                self.failed_attempts += 1
                self.billed_attempts += step.cost_estimated or step.tokens_in > 0
                self.outage_ms += step.latency_ms + (output.delay_ms or 0)
            self.retry_delay_ms = output.delay_ms or 0


def source_of(passage: Any) -> Source:
    return Source(passage["docId"], passage.get("chunkId"), passage["title"], passage["text"])


def result_text(output: JsonValue) -> str:
    """A tool's result as the model reads it. Providers refuse an empty one."""
    return output if isinstance(output, str) and output.strip() else dump_json(output)
