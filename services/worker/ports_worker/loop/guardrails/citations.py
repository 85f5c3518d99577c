"""An answer may cite only what the run retrieved, and an agent can require that it cites something."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue

from ports_common.agents.config import AgentConfig
from ports_common.runs.citations import Resolution, resolve
from ports_common.runs.steps import Verdict
from ports_worker.loop.guardrails.guardrail import verdict_of
from ports_worker.loop.guardrails.output_schema import parse_answer
from ports_worker.loop.state import Draft, RunState

MAX_REFS_NAMED = 20


class Citations:
    name = "citations"
    failure_code = "citations_invalid"

    def applies(self, draft: Draft, state: RunState, config: AgentConfig) -> bool:
        return config.guardrails.citations.required or bool(resolve_citations(draft.text, state, config).invalid_refs)

    def check(self, draft: Draft, state: RunState, config: AgentConfig) -> Verdict:
        found = resolve_citations(draft.text, state, config)
        problems = []
        if found.invalid_refs:
            marks = ", ".join(f"[{ref}]" for ref in found.invalid_refs[:MAX_REFS_NAMED])
            problems.append(f"The answer cites {marks}, which this run never retrieved.")
        elif not found.citations:
            problems.append("The answer cites no passage.")
        if config.guardrails.citations.required:
            return verdict_of(self.name, problems)
        return Verdict(name=self.name, verdict="flag", reasons=tuple(problems))

    def max_retries(self, config: AgentConfig) -> int:
        return config.guardrails.citations.max_retries

    def advice(self, state: RunState) -> str:
        if not state.sources:
            return "Retrieve passages with your tools first, then answer and cite their refs like [1]."
        valid = "[1]" if len(state.sources) == 1 else f"[1] to [{len(state.sources)}]"
        return f"Answer again, citing only {valid}, each in square brackets after the claim that it supports."


def resolve_citations(answer: str, state: RunState, config: AgentConfig) -> Resolution:
    if config.output_schema is not None:
        with suppress(ValueError):  # in JSON, [1, 2] is an array; only strings can cite
            answer = "\n".join(_strings(parse_answer(answer)))
    return resolve(answer, state.sources)


def _strings(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)
