"""`ports golden`"""

from pathlib import Path
from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.files import naming_if_invalid
from ports_cli.client.setup.kinds import read_golden_file
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import counted, print_items, print_json, print_result, say
from ports_cli.output.yaml_output import as_yaml
from ports_client import GoldenSet, Ports

app = new_app("Import, list, show and delete golden sets, which evals run.")


def import_file(ports: Ports, file: Path, name: str | None = None) -> GoldenSet:
    written = read_golden_file(file)
    with naming_if_invalid(file):
        return ports.import_golden_set(name or written.name, file.name, written.content or b"")


@app.command("import")
def import_set(
    file: Annotated[Path, typer.Argument(help="A .yaml, .csv, .jsonl or .json file.")],
    name: Annotated[str | None, typer.Option(help="The set's name. Default: the file's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a set or replace its cases: all of them, or none. Cases from corrections stay."""
    with connect() as ports:
        saved = import_file(ports, file, name)
    print_result(saved, as_json, f"The set {saved.name} has {counted(saved.case_count, 'case')}.")


@app.command("list")
def list_sets(as_json: AsJson = False) -> None:
    """List golden sets, by name."""
    with connect() as ports:
        sets = list(ports.list_golden_sets())
    rows = ((one.name, one.case_count, one.updated_at, one.description or None) for one in sets)
    print_items(sets, as_json, ("name", "cases", "updated", "description"), rows, empty="There are no golden sets.")


@app.command()
def show(name: str, as_json: AsJson = False) -> None:
    """Print a set as YAML that `import` takes."""
    with connect() as ports:
        found = ports.get_golden_set(name)
    if as_json:
        return print_json(found)
    cases = [case.model_dump(exclude_defaults=True) for case in found.cases or ()]
    return say(as_yaml({"description": found.description, "cases": cases}).removesuffix("\n"))


@app.command()
def delete(
    name: str, case: Annotated[str | None, typer.Option(help="Only this case.")] = None, as_json: AsJson = False
) -> None:
    """Delete a set, or one of its cases. Its evals stay."""
    with connect() as ports:
        if case is None:
            ports.delete_golden_set(name)
        else:
            ports.delete_golden_case(name, case)
    what = f"the set {name}" if case is None else f"the case {case}"
    print_result({"name": name, "case": case, "deleted": True}, as_json, f"Deleted {what}.")
