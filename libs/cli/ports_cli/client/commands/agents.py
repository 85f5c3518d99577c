"""`ports agents`"""

import difflib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ports_cli.client.agent_file import SETTINGS, AgentFile, read_agent_file
from ports_cli.client.connection import connect
from ports_cli.errors import CommandError
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import note, print_json, print_table, say
from ports_cli.output.yaml_output import as_yaml
from ports_client import Agent, Ports, PortsError
from ports_client.calls import path as route
from ports_common.agents.definition import AgentDefinition, AgentDetails
from ports_common.base.errors import Refusal

app = new_app("Publish agents from YAML, and choose which version new runs get.")

DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


@app.command()
def apply(
    file: Path,
    slug: Annotated[str | None, typer.Option(help="Default: the file's `slug`, else the file's name.")] = None,
    stage: Annotated[bool, typer.Option("--stage", help="Save the version without making it current.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the file and show the difference.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create or update an agent from YAML, and show what changes."""
    written = read_agent_file(file)
    slug = slug or written.slug
    with connect() as ports:
        before = _find(ports, slug)
        if dry_run:
            return _rehearse(written, slug, before, as_json)
        after = _publish(ports, written, slug, before, stage)
    difference = _difference(before, _fields(after))
    if as_json:
        return print_json(after.model_dump(mode="json", exclude_unset=True) | {"diff": "\n".join(difference)})
    if before:
        _show_difference(difference)
    if after.version != after.current_version:
        return say(f"Staged version {after.version}. `ports agents promote {slug} {after.version}` makes it current.")
    return say(f"{slug} is {'now' if difference else 'unchanged,'} at version {after.version}.")


@app.command("list")
def list_agents(as_json: AsJson = False) -> None:
    """List the agents."""
    with connect() as ports:
        agents = list(ports.list_agents())
    if as_json:
        return print_json({"items": agents})
    rows = ((agent.slug, agent.current_version, agent.name, agent.description) for agent in agents)
    empty = "There are no agents. `ports agents apply FILE.yaml` makes one."
    return print_table(("slug", "version", "name", "description"), rows, empty=empty)


@app.command()
def show(slug: str, as_json: AsJson = False) -> None:
    """Print an agent's current version as YAML that `apply` takes."""
    with connect() as ports:
        agent = ports.get_agent(slug)
    if as_json:
        return print_json(agent)
    return say(f"# version {agent.version}\n", as_yaml({"slug": agent.slug} | _fields(agent)).removesuffix("\n"))


@app.command()
def versions(slug: str, as_json: AsJson = False) -> None:
    """List an agent's versions, newest first."""
    with connect() as ports:
        found = list(ports.list_agent_versions(slug))
    if as_json:
        return print_json({"items": found})
    rows = ((v.version, "yes" if v.current else "", v.config_hash[:12], v.created_at) for v in found)
    return print_table(("version", "current", "config", "created"), rows, empty="It has no versions.")


@app.command()
def promote(slug: str, version: int, as_json: AsJson = False) -> None:
    """Make a version the one that new runs get. An earlier one rolls back."""
    with connect() as ports:
        agent = ports.promote_agent(slug, version)
    return print_json(agent) if as_json else say(f"{slug} is now at version {agent.current_version}.")


@app.command()
def archive(slug: str, as_json: AsJson = False) -> None:
    """Stop new runs of an agent. Its versions and runs stay."""
    with connect() as ports:
        ports.archive_agent(slug)
    return print_json({"slug": slug, "archived": True}) if as_json else say(f"Archived {slug}.")


def _find(ports: Ports, slug: str) -> Agent | None:
    try:
        return ports.get_agent(slug)
    except PortsError as error:
        if error.code == "not_found":
            return None
        if error.code == "invalid_request":
            raise CommandError(f"{slug!r} cannot be an agent's slug; give one with --slug ({error.detail})") from None
        raise


def _publish(ports: Ports, written: AgentFile, slug: str, before: Agent | None, stage: bool) -> Agent:
    body = written.body
    with suppress(CommandError):  # the server may be newer than this command, so it has the last word
        body = _checked(written).model_dump(mode="json", exclude_unset=True)
    try:
        # Not `put_agent`, since `capabilityLock: null` lifts the lock while leaving it out keeps it.
        saved = ports.request(
            "PUT",
            route("agents", slug),
            body=body | ({"activate": False} if stage else {}),
            # Behind a proxy that drops tags, all that can be asked is that the agent is still there.
            if_match=(before.etag or "*") if before else None,
            if_none_match=None if before else "*",
        )
    except PortsError as error:
        if error.code == "precondition_failed":
            raise CommandError(f"{slug} was changed meanwhile, so nothing was saved; compare with --dry-run") from None
        if error.code in ("invalid_request", "capability_lock_violation"):
            raise CommandError(written.locate(error.detail)) from None
        raise
    return Agent.model_validate(saved)


def _rehearse(written: AgentFile, slug: str, before: Agent | None, as_json: bool) -> None:
    definition = _checked(written)
    settings = definition.model_dump(mode="json", include=set(AgentDetails.model_fields), exclude_unset=True)
    after = (_fields(before) if before else {}) | settings | {"config": definition.config.model_dump(mode="json")}
    difference = _difference(before, after)
    if as_json:
        return print_json({"slug": slug, **after, "diff": "\n".join(difference)})
    if not difference:
        return say(f"{slug} would not change.")
    if before:
        _show_difference(difference)
    say(f"{slug} would {'change' if before else 'be created'}. Nothing was saved.")
    return note("Only the file was checked. Saving also checks its tools, its model slot and the lock.")


def _checked(written: AgentFile) -> AgentDefinition:
    """This also gives a type to what the file spells loosely, such as `yes`, which the API would refuse."""
    try:
        definition = AgentDefinition.parse(written.body)
        definition.config.check_slow_parts()
    except Refusal as refusal:
        raise CommandError(written.locate(refusal.detail)) from None
    return definition


def _fields(agent: Agent) -> dict[str, Any]:
    fields = agent.model_dump(mode="json")
    return {name: fields[name] for name in (*SETTINGS, "config")}


def _difference(before: Agent | None, after: dict[str, Any]) -> list[str]:
    old, new = as_yaml(_fields(before)).splitlines() if before else [], as_yaml(after).splitlines()
    return list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]  # without the two lines that name files


def _show_difference(difference: list[str]) -> None:
    for line in difference:
        say((line, DIFF_STYLES.get(line[0], "")))
