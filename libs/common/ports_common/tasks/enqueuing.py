"""Background tasks: work that outlives the request or run that caused it. Each runs at least once."""

from datetime import timedelta
from uuid import UUID

from pydantic import JsonValue

from ports_common.base.errors import Refusal
from ports_common.base.text import clean_json, dump_json
from ports_common.database.pool import Connection
from ports_common.tasks import store as tasks

MAX_PAYLOAD_BYTES = 1024 * 1024
MAX_KEY_CHARACTERS = 500


async def enqueue(
    connection: Connection,
    queue: str,
    payload: JsonValue,
    *,
    key: str | None = None,
    delay_seconds: float = 0,
    subject: str | None = None,
) -> UUID:
    """Add a task in the caller's transaction, so that it exists exactly if that commits.

    If the workspace has a task with this `key` on the queue, even one that finished this week, its id is returned.
    """
    text = dump_json(clean_json(payload))
    if len(text.encode()) > MAX_PAYLOAD_BYTES:
        raise Refusal("too_large", f"A task's payload may be at most {MAX_PAYLOAD_BYTES} bytes.")
    if key and len(key) > MAX_KEY_CHARACTERS:
        raise Refusal("invalid_request", f"A task's key may be at most {MAX_KEY_CHARACTERS} characters.")
    return await tasks.insert_task(connection, queue, text, key, timedelta(seconds=delay_seconds), subject)
