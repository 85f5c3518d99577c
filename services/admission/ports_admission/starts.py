"""The three ways in which a run becomes active: created, forked and resumed. All pass the same caps."""

import os
import time
from typing import Literal
from uuid import UUID

from ports_admission.idempotency import Replay, replay_of
from ports_admission.settings import AdmissionSettings
from ports_admission.store import runs
from ports_admission.store.runs import Admission
from ports_common.callers import Caller
from ports_common.database import Connection, Database, Row
from ports_common.errors import Refusal
from ports_common.keys import Scope
from ports_common.run_requests import Fork, NewRun
from ports_common.runs import RESUMABLE, RESUME_STEP, Step, StepKind
from ports_common.store.agents import read_current
from ports_common.telemetry import current_traceparent
from ports_common.text import load_json


async def create(
    database: Database, settings: AdmissionSettings, caller: Caller, agent: str, new: NewRun, idempotency_key: str
) -> Row:
    new = _bind_to_token(caller, agent, new)
    request = [agent, new.model_dump(exclude={"metadata"}, exclude_defaults=True), sorted(new.metadata.items())]
    replay, any_version = replay_of(caller, idempotency_key, request), caller.has(Scope.AGENTS_WRITE)
    admission = _admission(settings, caller.workspace_id, agent, new, any_version=any_version, replay=replay)
    return await runs.admit(database, admission)


async def create_unattended(
    connection: Connection,
    settings: AdmissionSettings,
    trigger: Literal["schedule", "eval"],
    source: Row,
    task: str,
    version: int | None = None,
) -> Row:
    """A run that nobody's request starts. `source` gives the `workspace_id`, `agent`, `subject` and `metadata`."""
    new = NewRun.model_construct(
        input=task, version=version, subject=source["subject"], metadata=load_json(source["metadata"])
    ).model_copy(update={"trigger": trigger})
    admission = _admission(settings, source["workspace_id"], source["agent"], new, any_version=True)
    return await runs.admit_within(connection, admission)


async def fork(
    database: Database, settings: AdmissionSettings, caller: Caller, source_id: UUID, fork: Fork, idempotency_key: str
) -> Row:
    replay = replay_of(caller, idempotency_key, [source_id, fork.from_step, fork.version])
    async with database.workspace(caller.workspace_id) as connection:
        # The fork outlives its source, so its key is looked up first.
        if replay and (earlier := await runs.find_replay(connection, replay)) and caller.reaches(earlier):
            return earlier
        source = await runs.lock_workspace_and_run(connection, source_id, caller)
        if await runs.step_kind(connection, source_id, fork.from_step) != StepKind.MODEL_CALL:
            raise Refusal("invalid_request", f"fromStep: step {fork.from_step} of this run is not a model call")
        agent, any_version = source["agent"], caller.has(Scope.AGENTS_WRITE)
        new = _bind_to_token(caller, agent, _as_request(source, fork.version))
        admission = _admission(settings, caller.workspace_id, agent, new, any_version=any_version, replay=replay)
        run = await runs.admit_within(connection, admission)
        if run["id"] == admission.run_id:  # otherwise a racing request with the same key made it
            await runs.inherit_steps(connection, run["id"], source_id, fork.from_step)
        return await runs.summary(connection, run["id"])


async def resume(database: Database, caller: Caller, run_id: UUID) -> Row:
    async with database.workspace(caller.workspace_id) as connection:
        run = await runs.lock_workspace_and_run(connection, run_id, caller)
        if run["status"] not in RESUMABLE:
            raise Refusal("invalid_state", f"This run is {run['status']}. Only a failed or interrupted run resumes.")
        if caller.end_user:
            # A browser must not revive a version that has been rolled back, or metadata that is no longer true.
            _bind_to_token(caller, run["agent"], _as_request(run))
            if (await read_current(connection, run["agent"])).version != run["agent_version"]:
                raise Refusal("missing_scope", "An end-user token resumes only runs of the agent's current version.")
        step = Step(StepKind.RETRY, RESUME_STEP, output={"after": run["error_code"], "resumedBy": caller.identity})
        await runs.readmit(connection, run_id)
        await runs.requeue(connection, run, step)
        return await runs.summary(connection, run_id)


def _as_request(run: Row, version: int | None = None) -> NewRun:
    return NewRun.model_construct(
        input=run["input"],
        version=version or run["agent_version"],
        metadata=load_json(run["metadata"]),
        subject=run["subject"],
        thread_id=run["thread_id"],
        deltas=run["deltas"],
    )


def _admission(
    settings: AdmissionSettings,
    workspace_id: UUID,
    agent: str,
    new: NewRun,
    *,
    any_version: bool,
    replay: Replay | None = None,
) -> Admission:
    return Admission(
        workspace_id=workspace_id,
        run_id=_new_run_id(),
        agent=agent,
        new=new,
        any_version=any_version,
        replay=replay,
        step_ceiling=settings.max_agent_steps,
        cost_ceiling_usd=settings.max_agent_cost_usd,
        trace_context=current_traceparent(),
    )


def _bind_to_token(caller: Caller, agent: str, new: NewRun) -> NewRun:
    """An end user's run takes its subject and metadata from the token, since tools trust both."""
    token = caller.end_user
    if token is None:
        return new
    if agent not in token.agents:
        raise Refusal("not_found", f"There is no agent {agent!r}.")
    if new.subject not in (None, token.subject):
        raise Refusal("missing_scope", "An end-user token starts runs only as its own subject.")
    if clash := [key for key, value in token.metadata.items() if new.metadata.get(key, value) != value]:
        raise Refusal("missing_scope", f"The token fixes the metadata {clash[0]!r}, which a request cannot change.")
    return new.model_copy(update={"subject": token.subject, "metadata": {**new.metadata, **token.metadata}})


def _new_run_id() -> UUID:
    """A version 7 UUID. Ids in time order keep the indexes' busy pages few."""
    value = time.time_ns() // 1_000_000 << 80 | int.from_bytes(os.urandom(10))
    return UUID(int=value & ~(0xF << 76 | 0x3 << 62) | 0x7 << 76 | 0x2 << 62)
