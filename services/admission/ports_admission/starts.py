"""The three ways in which a run becomes active: created, forked and resumed. All pass the same caps."""

from dataclasses import replace
from datetime import datetime
from typing import Literal
from uuid import UUID

from ports_admission.idempotency import replay_of
from ports_admission.settings import AdmissionSettings
from ports_admission.store import agents, runs
from ports_admission.store.runs import Admission
from ports_common.auth.callers import Caller
from ports_common.auth.keys import Scope
from ports_common.base.errors import Refusal
from ports_common.base.text import load_json
from ports_common.database.pool import Connection, Database, Row
from ports_common.runs.requests import Fork, NewRun
from ports_common.runs.status import RESUMABLE
from ports_common.runs.steps import Resume, StepKind


async def create(
    database: Database, settings: AdmissionSettings, caller: Caller, agent: str, new: NewRun, idempotency_key: str
) -> Row:
    new, sent = _bind_to_token(caller, agent, new), new.metadata
    request = [agent, new.model_dump(exclude={"metadata"}, exclude_defaults=True), sorted(new.metadata.items())]
    admission = replace(_requested_by(caller, settings, agent, new), replay=replay_of(caller, idempotency_key, request))
    if token := caller.end_user:
        minted = new.model_copy(update={"metadata": token.metadata, "visible_to_subject": True})
        admission = replace(admission, new=minted, client_metadata=sent)
    return await runs.admit(database, admission)


async def create_unattended(
    connection: Connection,
    settings: AdmissionSettings,
    trigger: Literal["schedule", "eval"],
    source: Row,
    task: str,
    version: int | None = None,
    *,
    visible_to_subject: bool = False,
    restored_at: datetime | None = None,
) -> Row:
    """A run that nobody's request starts. `source` gives the `workspace_id`, `agent`, `subject` and `metadata`."""
    new = NewRun.model_construct(
        input=task,
        version=version,
        subject=source["subject"],
        visible_to_subject=visible_to_subject,
        metadata=load_json(source["metadata"]),
    ).model_copy(update={"trigger": trigger})
    ceilings = settings.max_agent_steps, settings.max_agent_cost_usd
    admission = Admission(source["workspace_id"], source["agent"], new, True, *ceilings, restored_at=restored_at)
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
        caller.require_allowance("fork")
        if await runs.step_kind(connection, source_id, fork.from_step) != StepKind.MODEL_CALL:
            raise Refusal("invalid_request", f"fromStep: step {fork.from_step} of this run is not a model call")
        agent = source["agent"]
        new = _bind_to_token(caller, agent, _as_request(source, fork.version))
        if new.version != source["agent_version"] and new.version != await agents.current_version(connection, agent):
            new = new.model_copy(update={"visible_to_subject": False})  # a trial of a version is not for its subject
        admission = replace(
            _requested_by(caller, settings, agent, new),
            replay=replay,
            client_metadata=load_json(source["client_metadata"]),
        )
        run = await runs.admit_within(connection, admission)
        if run["id"] == admission.id:  # otherwise a racing request with the same key made it
            await runs.inherit_steps(connection, run["id"], source_id, fork.from_step)
        return await runs.summary(connection, run["id"])


async def resume(database: Database, caller: Caller, run_id: UUID) -> Row:
    async with database.workspace(caller.workspace_id) as connection:
        run = await runs.lock_workspace_and_run(connection, run_id, caller)
        caller.require_allowance("resume")
        if run["status"] not in RESUMABLE:
            raise Refusal("invalid_state", f"This run is {run['status']}. Only a failed or interrupted run resumes.")
        _bind_to_token(caller, run["agent"], _as_request(run))  # a browser must not revive metadata that is outdated
        step = Resume(after=run["error_code"], resumed_by=caller.identity)
        by_token = caller.end_user is not None
        await runs.readmit(connection, run_id, any_version=caller.has(Scope.AGENTS_WRITE), by_token=by_token)
        await runs.requeue(connection, run, step)
        return await runs.summary(connection, run_id)


def _as_request(run: Row, version: int | None = None) -> NewRun:
    return NewRun.model_construct(
        input=run["input"],
        version=version or run["agent_version"],
        metadata=load_json(run["metadata"]),
        subject=run["subject"],
        visible_to_subject=run["visible_to_subject"],
        thread_id=run["thread_id"],
        deltas=run["deltas"],
    )


def _requested_by(caller: Caller, settings: AdmissionSettings, agent: str, new: NewRun) -> Admission:
    return Admission(
        caller.workspace_id,
        agent,
        new,
        any_version=caller.has(Scope.AGENTS_WRITE),
        step_ceiling=settings.max_agent_steps,
        cost_ceiling_usd=settings.max_agent_cost_usd,
        started_by_token=caller.end_user is not None,
    )


def _bind_to_token(caller: Caller, agent: str, new: NewRun) -> NewRun:
    """An end user's request with the token's subject and metadata, which it may not contradict."""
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
