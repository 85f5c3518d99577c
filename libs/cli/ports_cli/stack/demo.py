"""The demo: loads the manual of Ports into the stack's workspace and asks it a question, all through the REST API."""

import asyncio
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL
from pathlib import Path
from typing import Literal

from ports_cli.client.outages import model_failure
from ports_cli.client.trace import show_outcome
from ports_cli.client.uploading import Uploader
from ports_cli.client.watching import Watcher
from ports_cli.data_folder import RunningStack
from ports_cli.output.safe_text import escape_unencodable_output
from ports_cli.output.terminal import console, counted, note, say
from ports_cli.stack.child import bound_to_parent
from ports_client import Ports, PortsError, Run

AGENT = "demo"
PATH_PREFIX = "ports/"
QUESTION = "What happens to a run when its worker crashes?"
NEXT_QUESTION = "How do I use a real model?"
# The URL and the key are printed after the answer, and a run outwaits a model that is down for an hour.
ANSWER_SECONDS = 30.0
POLL_SECONDS = 1.0
CONFIG = {
    "systemPrompt": (
        "Answer from the workspace's documents, which include the manual of Ports. Search first, answer briefly,"
        " and cite the passages that you use. If the documents do not say, say so."
    ),
    "tools": ["kb_search", "kb_doc_read", "kb_list_docs"],
    "budgets": {"maxSteps": 8, "maxCostUsd": 0.5},
}


async def perform(part: Literal["load", "ask"], stack: RunningStack) -> None:
    """It runs as a process of its own, so that stopping the stack need not wait for a request to end."""
    env = os.environ | {"PORTS_URL": stack.url, "PORTS_API_KEY": stack.api_key, "PORTS_WORKSPACE_ID": ""}
    command = bound_to_parent([sys.executable, "-P", "-m", __name__, part], signal.SIGKILL)
    process = await asyncio.create_subprocess_exec(*command, env=env, stdin=DEVNULL, start_new_session=True)
    try:
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
            console().show_cursor()


def manual() -> dict[str, Path]:
    """The pages by document path: from the installed package or, in an editable install, from the checkout."""
    here = Path(__file__).parents[1]
    root = here / "manual" if (here / "manual").is_dir() else here.parents[2]
    pages = [root / "README.md", *sorted(root.glob("docs/**/*.md"))]
    return {PATH_PREFIX + page.relative_to(root).as_posix(): page for page in pages}


def _load_manual(ports: Ports) -> None:
    uploader, pages = Uploader(ports, PATH_PREFIX), manual()
    for path, page in pages.items():
        if (upload := uploader.upload(path, page)).error:
            note((f"{path}: {upload.error}", "red"))
    try:
        ports.get_agent(AGENT)
    except PortsError as error:
        if error.code != "not_found":
            raise
        ports.put_agent(AGENT, CONFIG, name="Demo", description="Answers questions about Ports from its manual.")
    say(f"The workspace has {counted(len(pages), 'page')} of the manual, and the agent `{AGENT}`.")


def ask(ports: Ports) -> None:
    say("\n", (QUESTION, "bold"))
    run, deadline = ports.create_run(AGENT, QUESTION), time.monotonic() + ANSWER_SECONDS
    while run.in_progress:
        if failure := model_failure(run):
            return _leave(run, f"The model did not answer: {failure}")
        if time.monotonic() > deadline:
            return _leave(run, f"There is no answer after {ANSWER_SECONDS:g} s.")
        run = ports.get_run(run.id, wait=POLL_SECONDS)
    return show_outcome(Watcher(ports, run.id, on_approval="exit").until_settled())


def _leave(run: Run, reason: str) -> None:
    say((reason, "yellow"), f"\nThe run goes on, and `ports runs watch {run.id}` follows it.")


if __name__ == "__main__":
    escape_unencodable_output()
    try:
        with Ports(trust_env=False) as client:  # a proxy could not reach this machine's loopback
            {"load": _load_manual, "ask": ask}[sys.argv[1]](client)
    except PortsError as error:
        note((f"The demo did not finish: {error}", "red"))
