"""examples/support-agent as its reader runs it: a copy of the folder, and its programs as processes."""

import asyncio
import os
import shutil
import sys
from contextlib import asynccontextmanager

import yaml

from ports_cli.stack.child import Child
from tests.docs.blocks import ROOT
from tests.support.processes import Process

EXAMPLE = ROOT / "examples/support-agent"


def scripted_slots():
    """The example's models file, with a path that holds from a cluster's own folder."""
    slots = yaml.safe_load((EXAMPLE / "models.yaml").read_text())
    return {name: slot | {"script": str(EXAMPLE / slot["script"])} for name, slot in slots.items()}


class Example:
    def __init__(self, tenant, folder):
        self.folder = shutil.copytree(EXAMPLE, folder / "copy", ignore=shutil.ignore_patterns("dist"))
        self.env = {"PORTS_URL": tenant.cluster.url, "PORTS_API_KEY": tenant.key}

    async def make(self, *targets):
        variables = (f"PORTS_CHECKOUT={ROOT}", f"PYTHON={sys.executable}")
        env, pipe = self.env | {"PATH": os.environ["PATH"]}, asyncio.subprocess.PIPE
        make = await asyncio.create_subprocess_exec(
            "make", *targets, *variables, cwd=self.folder, env=env, stdout=pipe, stderr=asyncio.subprocess.STDOUT
        )
        output, _ = await make.communicate()
        assert make.returncode == 0, output.decode()

    @asynccontextmanager
    async def running(self, name, probe=None, **env):
        command = [sys.executable, self.folder / f"{name}.py"]
        process = Process(Child(name, command, self.folder / f"{name}.log", self.env | env, probe))
        try:
            await process.start(wait=probe is not None)
            yield process
        finally:
            await process.close()


def payments(shop):
    return [line for line in shop.log().splitlines() if line.startswith(("Refunded", "Credited"))]
