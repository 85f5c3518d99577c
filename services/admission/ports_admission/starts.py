"""The three ways in which a run becomes active: created, forked and resumed. All pass the same caps."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from ports_admission.cancels import announce_cancels
from ports_admission.idempotency import Replay, replay_of
from ports_admission.settings import AdmissionSettings
from ports_admission.store import agents, files, runs, schedules, threads
from ports_admission.store.evals import PendingResult
from ports_admission.store.runs import Admission
from ports_admission.store.schedules import DueSchedule
from ports_common.agents.caller_tools import check_schemas
from ports_common.auth.callers import Caller, EndUser
from ports_common.auth.keys import Scope
from ports_common.base.errors import Refusal
from ports_common.base.fair_share import FairShare
from ports_common.database.pool import Connection, Database
from ports_common.runs.files import MAX_RUN_FILE_BYTES, File
from ports_common.runs.requests import Fork, NewRun
from ports_common.runs.shapes import Run
from ports_common.runs.status import Policy
from ports_common.runs.steps import Resume, StepKind
from ports_common.runs.store import read_run
from ports_common.runs.views import reached, reaches, require_root
from ports_common.service.bus import Bus

_schema_checks = FairShare(1)


async def create(
    database: Database,
    bus: Bus,
    settings: AdmissionSettings,
    caller: Caller,
    agent: str,
    new: NewRun,
    idempotency_key: str,
) -> Run:
    """With `steer`, the run may be one that was under way."""
    if new.history:
        caller.refuse_end_user("give a run a history")
    sent, new = new, _bind_to_token(caller, agent, new)
    request = [agent, new.model_dump(exclude={"metadata"}, exclude_defaults=True), sorted(new.metadata.items())]
    admission = _requested_by(caller, settings, agent, new, replay_of(caller, idempotency_key, request))
    if caller.end_user:
        admission = _minted_apart(admission, caller.end_user, sent)
    if new.tools:
        async with _schema_checks.take(caller.workspace_id):
            await asyncio.to_thread(check_schemas, new.tools, "tools")
    if new.attachments:
        admission = replace(admission, attachments=await _find_attachments(database, caller, new))
    if new.on_busy == "interrupt" and new.thread_id:
        return await _interrupt(database, bus, admission)
    return await runs.admit(database, admission)


async def _find_attachments(database: Database, caller: Caller, new: NewRun) -> list[File]:
    async with database.workspace(caller.workspace_id, read_only=True) as connection:
        found = await files.find_for(connection, new.attachments, new.subject, by_token=caller.end_user is not None)
    if missing := set(new.attachments) - {file.id for file in found}:
        raise Refusal(
            "invalid_request",
            f"attachments: there is no file {min(missing)} for this subject. One that no run has is kept for a day.",
        )
    if sum(file.size for file in found) > MAX_RUN_FILE_BYTES:
        raise Refusal("too_large", f"attachments: together they may be {MAX_RUN_FILE_BYTES >> 20} MiB.")
    return found


async def _interrupt(database: Database, bus: Bus, admission: Admission) -> Run:
    """One commit, so that a request which is refused or repeated cancels nothing."""
    async with database.workspace(admission.workspace_id) as connection:
        await runs.lock_workspace(connection)
        if admission.replay and (earlier := await runs.find_replay(connection, admission.replay)):
            return earlier
        cancelled = await threads.interrupt(connection, admission.agent, admission.new)
        run = await runs.admit_within(connection, admission)
    await announce_cancels(bus, cancelled)
    return run


async def create_scheduled(
    connection: Connection,
    settings: AdmissionSettings,
    schedule: DueSchedule,
    due_at: datetime,
    *,
    created_by: str,
    restored_at: datetime | None = None,
    replay: Replay | None = None,
) -> Run:
    task = schedule.timetable.fill(schedule.input, due_at)
    admission = _unattended(settings, replace(schedule, input=task), "schedule", created_by)
    admission = replace(admission, schedule=schedule.name, restored_at=restored_at, replay=replay)
    return await runs.admit_within(connection, admission)


async def create_for_eval(connection: Connection, settings: AdmissionSettings, result: PendingResult) -> Run:
    admission = _unattended(settings, result, "eval", f"eval:{result.eval_id}")
    return await runs.admit_within(connection, replace(admission, policy=Policy.EVAL))


async def run_schedule(
    database: Database, settings: AdmissionSettings, caller: Caller, name: str, idempotency_key: str
) -> Run:
    replay = replay_of(caller, idempotency_key, ["schedule", name])
    async with database.workspace(caller.workspace_id) as connection:
        # First, so that an erasure of the schedule's subject has either deleted the schedule or will find the run.
        await runs.lock_workspace(connection)
        if replay and (earlier := await runs.find_replay(connection, replay)):
            return earlier
        schedule = await schedules.read_schedule(connection, name)
        return await create_scheduled(
            connection, settings, schedule, schedule.due_at, created_by=caller.actor, replay=replay
        )


async def fork(
    database: Database, settings: AdmissionSettings, caller: Caller, source_id: UUID, fork: Fork, idempotency_key: str
) -> Run:
    replay = replay_of(caller, idempotency_key, [source_id, fork.from_step, fork.version])
    async with database.workspace(caller.workspace_id) as connection:
        # The fork outlives its source, so its key is looked up first.
        if replay and (earlier := await runs.find_replay(connection, replay)) and reaches(caller, earlier):
            return earlier
        # It looks first, so that a request for somebody else's run holds up no admission.
        require_root(reached(caller, source_id, await runs.find(connection, source_id)), "fork")
        caller.require_allowance("fork")
        await runs.lock_workspace(connection)
        source = await runs.lock_run(connection, source_id, caller)
        if await runs.step_kind(connection, source_id, fork.from_step) != StepKind.MODEL_CALL:
            raise Refusal("invalid_request", f"fromStep: step {fork.from_step} of this run is not a model call")
        new = _bind_to_token(caller, source.agent, await runs.read_request(connection, source_id))
        if fork.version not in (None, source.agent_version):
            # A trial of a version is not for its subject.
            visible = new.visible_to_subject and fork.version == await agents.current_version(connection, source.agent)
            new = new.model_copy(update={"version": fork.version, "visible_to_subject": visible})
        admission = replace(
            _requested_by(caller, settings, source.agent, new, replay),
            client_metadata=source.client_metadata,
            client_context=source.client_context,
            attachments=source.attachments,
        )
        run = await runs.admit_within(connection, admission)
        if run.id == admission.id:  # otherwise a racing request with the same key made it
            await runs.inherit_steps(connection, run.id, source_id, fork.from_step)
        return await runs.find(connection, run.id) or run


async def resume(database: Database, caller: Caller, run_id: UUID) -> Run:
    run = reached(caller, run_id, await read_run(database, caller.workspace_id, run_id))
    require_root(run, "resume")
    caller.require_allowance("resume")
    if caller.end_user:  # a browser must not revive metadata that is outdated
        _check_metadata(caller.end_user, run.metadata)
    step = Resume(after=run.error.code if run.error else None, resumed_by=caller.identity)
    return reached(caller, run_id, await runs.resume(database, caller, run_id, step))


def _requested_by(
    caller: Caller, settings: AdmissionSettings, agent: str, new: NewRun, replay: Replay | None
) -> Admission:
    return Admission(
        caller.workspace_id,
        agent,
        new,
        any_version=caller.has(Scope.AGENTS_WRITE),
        step_ceiling=settings.max_agent_steps,
        cost_ceiling_usd=settings.max_agent_cost_usd,
        created_by=caller.actor,
        replay=replay,
        started_by_token=caller.end_user is not None,
    )


def _unattended(
    settings: AdmissionSettings, source: DueSchedule | PendingResult, trigger: str, created_by: str
) -> Admission:
    """It takes each field of a request from `source`, if that has it."""
    return Admission(
        source.workspace_id,
        source.agent,
        NewRun.model_construct(**vars(source)).model_copy(update={"trigger": trigger}),
        any_version=True,
        step_ceiling=settings.max_agent_steps,
        cost_ceiling_usd=settings.max_agent_cost_usd,
        created_by=created_by,
    )


def _minted_apart(admission: Admission, token: EndUser, sent: NewRun) -> Admission:
    """A run's own metadata and context are what a backend minted. What the browser sent is stored beside them."""
    minted = {"metadata": token.metadata, "context": token.context, "visible_to_subject": True}
    own_context = {key: value for key, value in (sent.context or {}).items() if key not in (token.context or ())}
    return replace(
        admission,
        new=admission.new.model_copy(update=minted),
        client_metadata=sent.metadata,
        client_context=own_context,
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
    _check_metadata(token, new.metadata)
    return new.model_copy(update={"subject": token.subject, "metadata": {**new.metadata, **token.metadata}})


def _check_metadata(token: EndUser, metadata: Mapping[str, str]) -> None:
    if clash := [key for key, value in token.metadata.items() if metadata.get(key, value) != value]:
        raise Refusal("missing_scope", f"The token fixes the metadata {clash[0]!r}, which a request cannot change.")
