"""Shows a tool call that waits for a person, and asks that person to decide it."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ports_cli.errors import CommandError
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import note
from ports_client import PendingApproval, Ports, PortsError, SuspendedFrame

UNKNOWN_OUTCOME = "outcome_unknown"


def second_time(approval: SuspendedFrame | PendingApproval) -> str | None:
    """Why allowing the call may make it take effect a second time, if it may."""
    if approval.reason == UNKNOWN_OUTCOME:
        return "may already have run: its result was lost"
    if approval.repeats:
        return f"repeats a call of run {approval.repeats.run_id}, whose status is {approval.repeats.status}"
    return "repeats an earlier call" if approval.reason == "repeat" else None


def show_approval(approval: SuspendedFrame) -> None:
    """The arguments are shown whole: nobody should approve what they cannot see."""
    why = second_time(approval) or "needs approval"
    note("\n", (one_line(approval.tool_name), "bold yellow"), f" {why}.")
    if approval.input is not None:
        note(json.dumps(approval.input, indent=2, ensure_ascii=False))


def ask_for_decision(ports: Ports, run_id: str, approval: SuspendedFrame) -> bool:
    """False if the person leaves it undecided."""
    unknown, again = approval.reason == UNKNOWN_OUTCOME, second_time(approval)
    choices = "[a]llow, [d]eny, [e]dit and allow"
    if again:
        choices = f"{'[r]esolve it as done, ' if unknown else ''}[d]eny, [a]llow it to run again, [e]dit and run again"
    while True:
        try:
            match _ask(f"{choices}, or decide [l]ater? ").lower():
                case "a" | "allow":
                    ports.resolve_approval(run_id, approval.approval_id, "allow")
                case "y" | "yes" if not again:  # there it could as well mean "yes, it went through"
                    ports.resolve_approval(run_id, approval.approval_id, "allow")
                case "d" | "deny" | "n" | "no":
                    ports.resolve_approval(
                        run_id, approval.approval_id, "deny", note=_ask("Note to the model: ") or None
                    )
                case "e" | "edit":
                    ports.resolve_approval(run_id, approval.approval_id, "allow", input=_edited(approval.input))
                case "r" | "resolve" if unknown:
                    result = json_or_text(_ask("Its result: ") or "A person has checked that this went through.")
                    ports.resolve_approval(run_id, approval.approval_id, "resolve", output=result)
                case "l" | "later":
                    return False
                case _:
                    continue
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


def parse_arguments(text: str | bytes) -> dict[str, Any]:
    try:
        arguments = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise CommandError(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise CommandError('the arguments must be a JSON object, such as {"query": "refunds"}')
    return arguments


def json_or_text(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=_refuse_constant)
    return text


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return input().strip()


def _edited(arguments: object) -> dict[str, Any]:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor or not sys.stdin.isatty():
        return parse_arguments(_ask("New arguments, as JSON on one line: "))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "arguments.json")
        file.write_text(json.dumps(arguments, indent=2, ensure_ascii=False) + "\n", "utf-8")
        if subprocess.run(f"{editor} {shlex.quote(str(file))}", shell=True).returncode:
            raise CommandError("the editor failed, so nothing was decided")
        edited = parse_arguments(file.read_bytes())
    note(json.dumps(edited, indent=2, ensure_ascii=False))
    if _ask("Allow it with these arguments? [y/n] ").lower() not in ("y", "yes"):
        raise CommandError("nothing was decided")
    return edited
