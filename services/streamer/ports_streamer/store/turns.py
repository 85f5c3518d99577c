"""A page of a thread's turns, each with what was said in the course of it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from uuid import UUID

from ports_common.auth.callers import EndUser
from ports_common.base.text import dump_json, load_json
from ports_common.database.pool import Connection, Row
from ports_common.runs.requests import ThreadName
from ports_common.runs.shapes import Run, TurnMessage
from ports_common.runs.steps import MessageOutput, StepKind, StepStatus
from ports_streamer.store.listings import RunFilter, list_runs

# Beside a page of runs, this still fits a gRPC message. A first turn that says more is cut.
MESSAGE_BYTES = 1_000_000


async def list_turns(
    connection: Connection,
    name: ThreadName,
    token: EndUser | None,
    after: tuple[datetime, UUID] | None,
    limit: int,
    *,
    newest_first: bool,
) -> tuple[list[tuple[Run, list[TurnMessage]]], bool]:
    wanted = RunFilter(
        agent=name.agent,
        subject=name.subject,
        thread_id=name.thread_id,
        without_subject=name.subject is None,
        oldest_first=not newest_first,
    )
    runs, more = await list_runs(connection, wanted, token, after, limit)
    said: dict[UUID, list[tuple[int, TurnMessage]]] = defaultdict(list)
    for row in await _read_steps(connection, runs):
        if row["past_the_limit"]:
            runs, more = runs[: max(row["place"] - 1, 1)], more or len(runs) > 1
            break
        said[row["id"]] += _messages_in(row)
    return [(run, [message for _, message in sorted(said[run.id], key=lambda one: one[0])]) for run in runs], more


async def _read_steps(connection: Connection, runs: list[Run]) -> list[Row]:
    """A reply counts if it came with tool calls, or if a message followed it. Any other is a draft or the answer."""
    await connection.execute("SET LOCAL enable_sort = on")
    return await connection.fetch(
        """
        WITH said AS (
            SELECT turn.id, turn.place, s.index, s.kind, s.status, s.call_id, s.input,
                   CASE WHEN s.kind = 'model_call' THEN s.output::json ->> 'text' ELSE s.output END AS output
            FROM unnest($1::uuid[], $2::integer[]) WITH ORDINALITY turn (id, steps, place), LATERAL (
                SELECT index, kind, name, status, call_id, input, output, lead(kind) OVER (ORDER BY index) AS next_kind
                FROM run_steps WHERE run_id = turn.id AND index < turn.steps
            ) s
            WHERE CASE s.kind
                WHEN 'model_call' THEN s.next_kind = 'message' OR json_array_length(s.output::json -> 'toolCalls') > 0
                WHEN 'message' THEN s.index NOT IN (SELECT index FROM carried_messages(turn.id))
                ELSE s.kind = 'tool_call' AND s.name = 'ask_user' END
            UNION ALL
            SELECT turn.id, turn.place, turn.steps + i.place, 'message', 'ok', NULL, NULL, i.step ->> 'output'
            FROM unnest($1::uuid[], $2::integer[]) WITH ORDINALITY turn (id, steps, place), LATERAL (
                SELECT place, step FROM run_inbox WHERE run_id = turn.id AND step ->> 'kind' = 'message' OFFSET 0
            ) i
        ), measured AS (
            SELECT *, sum(octet_length(concat(input, output))) OVER (ORDER BY place, index) AS bytes_so_far FROM said
        )
        SELECT *, bytes_so_far > $3 AS past_the_limit FROM measured
        WHERE bytes_so_far - octet_length(concat(input, output)) <= $3 ORDER BY place, index
        """,
        [run.id for run in runs],
        [run.step_count for run in runs],
        MESSAGE_BYTES,
    )


def _messages_in(step: Row) -> Iterator[tuple[int, TurnMessage]]:
    """Each with the index of the step at which it was said."""
    index, output = step["index"], step["output"]
    if step["kind"] == StepKind.MESSAGE:
        message = MessageOutput.model_validate_json(output)
        yield index, TurnMessage(role="user", text=message.text, attachments=[*message.attachments])
    elif step["kind"] == StepKind.MODEL_CALL:
        if output.strip():
            yield index, TurnMessage(role="assistant", text=output)
    elif isinstance(asked := load_json(step["input"] or "null"), dict) and isinstance(asked.get("question"), str):
        yield int(step["call_id"].partition("-")[0]), TurnMessage(role="assistant", text=asked["question"])
        if step["status"] == StepStatus.OK:
            answer = load_json(output or "null")
            yield index, TurnMessage(role="user", text=answer if isinstance(answer, str) else dump_json(answer))
