"""Shows a tool call that waits for a person, and asks that person to decide it."""

import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from ports_cli.client.asking import ask
from ports_cli.client.json_arguments import json_or_text, parse_object
from ports_cli.errors import CommandError
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import indented, note
from ports_client import Approval, Ports, PortsError

UNKNOWN_OUTCOME = "outcome_unknown"


def second_time(approval: Approval) -> str | None:
    """Why allowing the call may make it take effect a second time, if it may."""
    if approval.reason == UNKNOWN_OUTCOME:
        return "may already have run: its result was lost"
    if approval.repeats:
        return f"repeats a call of run {approval.repeats.run_id}, whose status is {approval.repeats.status}"
    return "repeats an earlier call" if approval.reason == "repeat" else None


def show_approval(approval: Approval) -> None:
    """The arguments are shown whole: nobody should approve what they cannot see."""
    why = second_time(approval) or "needs approval"
    note("\n", (one_line(approval.tool_name), "bold yellow"), f" {why}.")
    if approval.input is not None:
        note(indented(approval.input))


def ask_for_decision(ports: Ports, approval: Approval, *, insist: bool = True) -> bool:
    """False if the person leaves it undecided. Unless it may `insist`, so does a line that is no decision."""
    decide = partial(ports.resolve_approval, approval.run_id, approval.id)
    unknown, again = approval.reason == UNKNOWN_OUTCOME, second_time(approval)
    choices = "[a]llow, [d]eny, [e]dit and allow"
    if again:
        choices = f"{'[r]esolve it as done, ' if unknown else ''}[d]eny, [a]llow it to run again, [e]dit and run again"
    while True:
        try:
            match ask(f"{choices}, or decide [l]ater? ").lower():
                case "a" | "allow":
                    decide("allow")
                case "y" | "yes" if not again:  # there it could as well mean "yes, it went through"
                    decide("allow")
                case "d" | "deny" | "n" | "no":
                    decide("deny", note=ask("Note to the model: ") or None)
                case "e" | "edit":
                    decide("allow", input=_edited(approval.input))
                case "r" | "resolve" if unknown:
                    result = json_or_text(ask("Its result: ") or "A person has checked that this went through.")
                    decide("resolve", output=result)
                case typed if insist and typed not in ("l", "later"):
                    continue
                case _:
                    return False
        except EOFError:
            note()
            return False
        except CommandError as error:
            note((str(error), "red"))
            continue
        except PortsError as error:
            if error.code not in ("invalid_request", "not_found"):
                raise
            note((f"Your decision was not recorded. {one_line(error.detail)}", "red"))
            if error.code == "invalid_request":  # otherwise someone else has decided it meanwhile
                continue
        return True


def _edited(arguments: object) -> dict[str, Any]:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor or not sys.stdin.isatty():
        return parse_object(ask("New arguments, as JSON on one line: "), "the input")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "arguments.json")
        file.write_text(indented(arguments) + "\n", "utf-8")
        if subprocess.run(f"{editor} {shlex.quote(str(file))}", shell=True).returncode:
            raise CommandError("the editor failed, so nothing was decided")
        edited = parse_object(file.read_bytes(), "the input")
    note(indented(edited))
    if ask("Allow it with these arguments? [y/n] ").lower() not in ("y", "yes"):
        raise CommandError("nothing was decided")
    return edited
