"""Reads an agent from YAML, and remembers the line of every field so that any error can name it."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ports_cli.client.files import read_at_most
from ports_cli.errors import CommandError
from ports_common.agents.config import AgentConfig
from ports_common.validation.yaml_lines import Place, read_yaml

MAX_FILE_BYTES = 1024 * 1024
# What an agent has outside its versions.
SETTINGS = ("name", "description", "capabilityLock", "maxActiveRuns", "maxActiveRunsPerSubject")
ENVELOPE = ("slug", *SETTINGS, "activate", "config")


@dataclass(frozen=True)
class AgentFile:
    path: Path
    slug: str
    # The body of `PUT /agents/{slug}`.
    body: dict[str, Any]
    # By dotted place, such as `budgets.maxSteps`, without `config.`.
    lines: Mapping[str, int]

    def locate(self, problems: str) -> str:
        """Put the file and line before the server's `field: problem; field: problem`."""
        located = []
        for problem in problems.split("; "):
            problem = problem.removeprefix("config: ").removeprefix("config.")
            place = problem.partition(": ")[0]
            if problem.endswith("unknown field"):
                near = difflib.get_close_matches(place.rpartition(".")[2], _known_fields(), n=1)
                problem += f" (did you mean {near[0]}?)" if near else ""
            while place and _plain(place) not in self.lines:
                place = place.rpartition(".")[0]
            located.append(f"line {self.lines[_plain(place)]}: {problem}" if place else problem)
        return f"{self.path}: {'; '.join(located)}"


def read_agent_file(path: Path) -> AgentFile:
    """The config's fields may stand under `config`, as in the API, or at the top beside `name` and the others."""
    fields, lines = _read(path)
    if not isinstance(fields, dict) or not fields:
        raise CommandError(f"{path}: expected an agent's fields, such as `systemPrompt: Answer from the handbook.`")
    body = {
        _ENVELOPE_BY_PLAIN[_plain(key)]: value for key, value in fields.items() if _plain(key) in _ENVELOPE_BY_PLAIN
    }
    loose = {key: value for key, value in fields.items() if _plain(key) not in _ENVELOPE_BY_PLAIN}
    if "config" in body and loose:
        key = next(iter(loose))
        raise CommandError(f"{path}: line {lines[_plain(key)]}: {key}: indent it below `config:`, or remove it")
    body.setdefault("config", loose)
    return AgentFile(path, str(body.pop("slug", None) or path.stem), body, lines)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


_ENVELOPE_BY_PLAIN = {_plain(name): name for name in ENVELOPE}


def _known_fields() -> list[str]:
    schema = AgentConfig.model_json_schema()
    return [*ENVELOPE, *(name for shape in (schema, *schema["$defs"].values()) for name in shape.get("properties", ()))]


def _is_name(place: Place) -> bool:
    return tuple(map(_plain, place)) == ("name",)


def _is_prose(place: Place) -> bool:
    return _plain(place[-1]) in ("systemprompt", "description")


def _read(path: Path) -> tuple[Any, dict[str, int]]:
    try:
        fields, lines = read_yaml(read_at_most(path, MAX_FILE_BYTES), "agent", is_text=_is_name, is_prose=_is_prose)
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from None
    return fields, {_plain(".".join(place)).removeprefix("config."): line for place, line in lines.items()}
