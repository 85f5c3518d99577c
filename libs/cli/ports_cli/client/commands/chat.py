"""`ports chat`"""

import secrets
import shlex
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from ports_cli.client.chatting import Chat
from ports_cli.client.connection import connect
from ports_cli.client.turn_options import Attach, Context, Subject, Version, parse_context
from ports_cli.errors import CommandError
from ports_cli.options import Metadata, VisibleToSubject, new_app, parse_pairs
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import note
from ports_client import Ports
from ports_client.options import NewRunOptions

app = new_app()


@app.command()
def chat(
    agent: str,
    thread: Annotated[str | None, typer.Option(help="Continue or start the thread with this id.")] = None,
    latest: Annotated[bool, typer.Option("--continue", "-c", help="Continue the latest thread.")] = False,
    subject: Subject = None,
    visible_to_subject: VisibleToSubject = False,
    context: Context = None,
    attach: Attach = None,
    metadata: Metadata = None,
    version: Version = None,
) -> None:
    """Talk with an agent. Each line is a message, and /help lists what else you can type.

    Ctrl-C cancels the run in hand, and Ctrl-D leaves. With piped input it stops at the first turn that does not
    succeed, with the exit code of `ports run`.
    """
    if thread and latest:
        raise typer.BadParameter("it cannot go with --thread", param_hint="--continue")
    options = NewRunOptions(
        version=version,
        visible_to_subject=visible_to_subject,
        metadata=parse_pairs(metadata),
        context=parse_context(context),
    )
    if sys.stdin.isatty():
        with suppress(ImportError):
            import_module("readline")  # gives `input` line editing and a history
    with connect() as ports:
        ports.get_agent(agent)  # so that nobody types a message to an agent that is not there
        thread_id = _latest_thread(ports, agent, subject) if latest else thread or f"chat-{secrets.token_hex(4)}"
        again = ["ports", "chat", agent, "--thread", thread_id, *(["--subject", subject] if subject else [])]
        note((f"`{one_line(shlex.join(again))}` returns to this chat. /help lists its commands.", "dim"))
        conversation = Chat(ports, agent, thread_id, subject, options)
        for file in attach or []:
            conversation.attach(file)
        try:
            conversation.catch_up()
            raise typer.Exit(conversation.converse())
        except UnicodeDecodeError:
            raise CommandError("standard input is not text in UTF-8") from None


def _latest_thread(ports: Ports, agent: str, subject: str | None) -> str:
    # With no subject, the list has every subject's threads too.
    for thread in ports.list_threads(agent=agent, subject=subject):
        if thread.subject == subject:
            return thread.thread_id
    raise CommandError(f"{agent} has no thread {f'with {subject}' if subject else 'without a subject'} to continue")
