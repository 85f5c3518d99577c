"""Reads threads as one caller sees them. To an end user a thread is only those of its runs that are visible to them."""

from ports_common.auth.callers import Caller
from ports_common.base.errors import Refusal
from ports_common.database.pool import Connection
from ports_common.runs.requests import ThreadName
from ports_common.runs.shapes import Thread
from ports_common.runs.store import ThreadFilter, list_threads


def named_by(caller: Caller, name: ThreadName) -> ThreadName:
    """An end-user token means its own subject without saying so."""
    token = caller.end_user
    if token and (name.subject not in (None, token.subject) or name.agent not in token.agents):
        raise _no_such_thread(name)
    return name.model_copy(update={"subject": token.subject}) if token else name


async def read_thread(connection: Connection, caller: Caller, name: ThreadName) -> Thread:
    if found := await list_threads(connection, caller, ThreadFilter(name.agent, name.subject, name.thread_id), None, 1):
        return found[0]
    raise _no_such_thread(name)


def _no_such_thread(name: ThreadName) -> Refusal:
    whose = f"of the subject {name.subject!r}" if name.subject else "without a subject"
    return Refusal("not_found", f"The agent {name.agent!r} has no thread {name.thread_id!r} {whose}.")
