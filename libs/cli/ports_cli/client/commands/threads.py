"""`ports threads`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.transcript import show_turn
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import first, print_fields, print_items, print_json, print_result
from ports_common.base.paging import MAX_PAGE_SIZE

app = new_app("List, read, title and erase conversations.")

Subject = Annotated[str | None, typer.Option(help="The thread's subject, if it has one.")]


@app.command("list")
def list_threads(
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only those of this end user.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List threads, the most recently updated first."""
    with connect() as ports:
        found = first(ports.list_threads(agent=agent, subject=subject, page_size=min(limit + 1, MAX_PAGE_SIZE)), limit)
    rows = ((t.thread_id, t.agent, t.subject, t.updated_at, t.title) for t in found)
    columns = ("thread", "agent", "subject", "updated", "title")
    print_items(found, as_json, columns, rows, empty="There are no such threads.")


@app.command()
def show(agent: str, thread_id: str, subject: Subject = None, as_json: AsJson = False) -> None:
    """Show all that was said in a thread."""
    with connect() as ports:
        thread = ports.get_thread(agent, thread_id, subject=subject)
        if thread.next_cursor:
            turns = list(ports.list_turns(agent, thread_id, subject=subject))
            thread = thread.model_copy(update={"items": turns, "next_cursor": None})
    if as_json:
        print_json(thread)
        return
    print_fields({"Title": thread.title, "Subject": thread.subject, "Updated": thread.updated_at})
    for turn in thread.items:
        show_turn(turn)


@app.command()
def title(
    agent: str,
    thread_id: str,
    title: Annotated[str, typer.Argument(help='With "", it is the start of the first turn again.')],
    subject: Subject = None,
    as_json: AsJson = False,
) -> None:
    """Give a thread a title, which its subject sees too."""
    with connect() as ports:
        thread = ports.title_thread(agent, thread_id, title or None, subject=subject)
    print_result(thread, as_json, f"Its title is now: {one_line(thread.title)}")


@app.command()
def delete(agent: str, thread_id: str, subject: Subject = None, as_json: AsJson = False) -> None:
    """Cancel and erase a thread's runs, with their files."""
    with connect() as ports:
        ports.delete_thread(agent, thread_id, subject=subject)
    print_result({"threadId": thread_id, "deleted": True}, as_json, f"Erased the thread {one_line(thread_id)}.")
