"""Admission's changes to a thread."""

from uuid import UUID

from ports_common.base.text import dump_json
from ports_common.database.pool import Connection
from ports_common.runs.requests import NewRun, ThreadName


async def set_title(connection: Connection, name: ThreadName, title: str | None) -> None:
    await connection.execute(
        "UPDATE threads SET title = $4 WHERE id = thread_uuid($1, $2, $3)",
        name.agent,
        name.subject,
        name.thread_id,
        title,
    )


async def drop_if_empty(connection: Connection, name: ThreadName) -> None:
    statement = "SELECT drop_thread_if_empty(thread_uuid($1, $2, $3), true)"
    await connection.execute(statement, name.agent, name.subject, name.thread_id)


async def run_ids(connection: Connection, name: ThreadName, *, only_visible: bool) -> list[UUID]:
    rows = await connection.fetch(
        """
        SELECT id FROM agent_runs
        WHERE thread_id = $3
          AND (agent = $1 AND subject IS NOT DISTINCT FROM $2 AND (visible_to_subject OR NOT $4)) IS TRUE
        """,
        name.agent,
        name.subject,
        name.thread_id,
        only_visible,
    )
    return [row["id"] for row in rows]


async def interrupt(connection: Connection, agent: str, new: NewRun) -> dict[UUID, bool]:
    """Cancels the turns that are under way, and the latest even if it is suspended. Says of each whether it has ended.

    The newest go first, so that no ending starts a turn that is about to be cancelled. The workspace must be locked.
    """
    rows = await connection.fetch(
        """
        SELECT id, cancel_run(id) AS ended FROM live_turns(jsonb_populate_record(NULL::agent_runs, $1)) id
        """,
        dump_json(
            {"agent": agent, **new.model_dump(by_alias=False, include={"subject", "thread_id", "visible_to_subject"})}
        ),
    )
    return {row["id"]: row["ended"] for row in rows}
