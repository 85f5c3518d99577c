"""`ports doctor`"""

import asyncio
from typing import Annotated, Literal

import typer

from ports_cli.operator.doctor.examination import examine
from ports_cli.operator.doctor.finding import Finding
from ports_cli.options import AsJson, new_app
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import print_json, say

app = new_app()

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@app.command()
def doctor(
    service: Annotated[
        Literal["gateway", "admission", "streamer", "worker", "mcp"] | None,
        typer.Argument(help="Default: worker or, without PORTS_DATABASE_URL, the running stack."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the settings of a service and everything that it connects to. Run it where the service runs.

    It changes nothing and calls no model. The exit code is 1 if a check fails.
    """

    async def collect() -> list[Finding]:
        findings = []
        async for finding in examine(service):
            findings.append(finding)
            if not as_json:
                say((f"{finding.status:9}", _COLOURS[finding.status]), f"{finding.check:13}", one_line(finding.detail))
        return findings

    findings = asyncio.run(collect())
    healthy = all(finding.status != "failed" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": [finding._asdict() for finding in findings]})
    raise typer.Exit(0 if healthy else 1)
