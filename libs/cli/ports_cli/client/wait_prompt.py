"""Shows a question, an event or a user's tool call that a run waits for, and asks a person for the answer."""

import shlex

from ports_cli.client.asking import ask
from ports_cli.client.json_arguments import json_or_text
from ports_cli.client.trace import preview
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import indented, note
from ports_client import Ports, PortsError, Wait


def needs_somebody(wait: Wait) -> bool:
    """A timer, a child and a served call close by themselves."""
    return wait.kind not in ("timer", "child") and wait.run_by != "server"


def is_for_the_user(wait: Wait) -> bool:
    return wait.kind == "question" or wait.run_by == "user"


def wait_detail(wait: Wait) -> str:
    match wait.kind, wait.input:
        case ("question", {"question": str(text)}) | ("event", {"name": str(text)}):
            return preview(text)
        case "child", {"agent": str(agent), "input": str(task)}:
            return preview(f"{agent}: {task}")
    return preview(wait.input)


def how_to_close(wait: Wait) -> str:
    match wait.kind, wait.input:
        case "approval", _:
            command = f"`ports approvals allow {wait.run_id} --approval {wait.id}`, or `deny`"
            return f"Decide {one_line(wait.tool_name)} {wait_detail(wait)} with {command}."
        case "event", {"name": str(name)}:
            return f"Send the event with `ports waits event {wait.run_id} {shlex.quote(one_line(name))}`."
    return f"Answer {one_line(wait.tool_name)} with `ports waits answer {wait.run_id} {wait.id} ANSWER`."


def show_wait(wait: Wait) -> None:
    match wait.kind, wait.input:
        case "question", {"question": str(question)}:
            note("\n", (question, "bold yellow"))
            numbered = _by_number(wait)
            for number, choice in enumerate(_choices(wait), 1):
                note((f"  {number}. " if numbered else "  - ", "cyan"), one_line(choice))
        case "event", _:
            note("\nThe run waits for the event ", (wait_detail(wait), "bold yellow"), ".")
        case _:
            note("\n", (one_line(wait.tool_name), "bold yellow"), " waits for its result.")
            note(indented(wait.input))


def ask_for_answer(ports: Ports, wait: Wait) -> bool:
    """False if the person leaves it unanswered."""
    is_question = wait.kind == "question"
    while True:
        try:
            typed = ask(f"{'Your answer' if is_question else 'Its result, as JSON or text'} (nothing for later): ")
        except EOFError:
            note()
            return False
        if not typed:
            return False
        try:
            output = _by_number(wait).get(typed, typed) if is_question else json_or_text(typed)
            ports.answer_wait(wait.run_id, wait.id, output=output)
        except PortsError as error:
            if error.code not in ("invalid_request", "invalid_state"):
                raise
            note((f"Your answer was not recorded. {one_line(error.detail)}", "red"))
            if error.code == "invalid_request":  # otherwise the wait has closed meanwhile
                continue
        return True


def _choices(wait: Wait) -> list[str]:
    return list(wait.input.get("choices") or ()) if isinstance(wait.input, dict) else []


def _by_number(wait: Wait) -> dict[str, str]:
    """Empty if a choice is itself a number, since "2" could then mean two of them."""
    choices = _choices(wait)
    if any(choice.strip().isdecimal() for choice in choices):
        return {}
    return {str(number): choice for number, choice in enumerate(choices, 1)}
