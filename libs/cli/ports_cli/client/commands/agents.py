"""`ports agents`"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ports_cli.client.agent_file import SETTINGS, read_agent_file
from ports_cli.client.connection import connect
from ports_cli.client.setup import remote
from ports_cli.client.setup.difference import difference, show_difference
from ports_cli.client.setup.kinds import Thing
from ports_cli.errors import CommandError
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import note, print_items, print_json, print_result, say
from ports_cli.output.yaml_output import as_yaml
from ports_client import Ports, PortsError
from ports_common.base.shapes import NAME_PATTERN

app = new_app("Publish agents from YAML, and choose which version new runs get.")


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
    slug = slug or written.name
    if not re.fullmatch(NAME_PATTERN, slug):
        raise CommandError(f"{slug!r} cannot be an agent's slug; give one with --slug, of A-Z, a-z, 0-9, _, . and -")
    if stage:
        written = replace(written, body=written.body | {"activate": False})
    thing = Thing("agents", slug)
    with connect() as ports:
        if dry_run:
            remote.require_dry_runs(ports)
        before = remote.read(ports, thing)
        after = remote.save(ports, thing, written, before, dry_run=dry_run).json
        _note_ceilings(ports, after["config"]["budgets"])
    lines, version = difference(thing, before.fields if before else None, after), after["version"]
    if as_json:
        return print_json(after | {"diff": "\n".join(lines)})
    if before:
        show_difference(lines)
    if dry_run:
        outcome = f"{'change' if before else 'be created'}. Nothing was saved" if lines else "not change"
        return say(f"{slug} would {outcome}.")
    if version != after["currentVersion"]:
        return say(f"Staged version {version}. `ports agents promote {slug} {version}` makes it current.")
    return say(f"{slug} is {'now' if lines else 'unchanged,'} at version {version}.")


def _note_ceilings(ports: Ports, budgets: dict[str, float]) -> None:
    with suppress(PortsError):  # the agent is saved, whether or not admission is there to ask
        ceilings = ports.get_ceilings()
        for name, ceiling in (("maxSteps", ceilings.max_steps), ("maxCostUsd", ceilings.max_cost_usd)):
            if budgets[name] > ceiling:
                note(f"{name} is above the operator's ceiling, so its runs get {ceiling:g}.")


@app.command("list")
def list_agents(as_json: AsJson = False) -> None:
    """List the agents."""
    with connect() as ports:
        agents = list(ports.list_agents())
    rows = ((agent.slug, agent.current_version, agent.name, agent.description) for agent in agents)
    empty = "There are no agents. `ports agents apply FILE.yaml` makes one."
    print_items(agents, as_json, ("slug", "version", "name", "description"), rows, empty=empty)


@app.command()
def show(slug: str, as_json: AsJson = False) -> None:
    """Print an agent's current version as YAML that `apply` takes."""
    with connect() as ports:
        agent = ports.get_agent(slug)
    if as_json:
        return print_json(agent)
    fields = agent.model_dump(mode="json")
    text = as_yaml({name: fields[name] for name in ("slug", *SETTINGS, "config")})
    return say(f"# version {agent.version}\n", text.removesuffix("\n"))


@app.command()
def versions(slug: str, as_json: AsJson = False) -> None:
    """List an agent's versions, newest first."""
    with connect() as ports:
        found = list(ports.list_agent_versions(slug))
    rows = (
        (v.version, "yes" if v.current else "staged" if v.staged else "", v.config_hash[:12], v.created_at)
        for v in found
    )
    print_items(found, as_json, ("version", "current", "config", "created"), rows, empty="It has no versions.")


@app.command()
def promote(slug: str, version: int, as_json: AsJson = False) -> None:
    """Make a version the one that new runs get. An earlier one rolls back."""
    with connect() as ports:
        agent = ports.promote_agent(slug, version)
    print_result(agent, as_json, f"{slug} is now at version {agent.current_version}.")


@app.command()
def canary(
    slug: str,
    version: Annotated[int | None, typer.Argument(min=1)] = None,
    percent: Annotated[float, typer.Option(help="The share of subjects who get it.")] = 10,
    end: Annotated[bool, typer.Option("--end", help="Give everybody the current version again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give a version to a share of subjects, beside the current one. Promoting it ends that."""
    if end == (version is not None):
        raise typer.BadParameter("give either a version or --end")
    with connect() as ports:
        agent = ports.set_canary(slug, version, percent)
    beside = f", and {percent:g}% of subjects get version {version}" if version else " for everybody"
    print_result(agent, as_json, f"{slug} is at version {agent.current_version}{beside}.")


@app.command()
def archive(slug: str, as_json: AsJson = False) -> None:
    """Stop new runs of an agent, and cancel its active ones. Its versions and runs stay."""
    with connect() as ports:
        ports.archive_agent(slug)
    print_result({"slug": slug, "archived": True}, as_json, f"Archived {slug}.")
