"""The React library: its own unit tests, and its tarball as another project gets it."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from tests.browser.console import REACT
from tests.deploy.programs import lacking
from tests.support.model_server import Call
from tests.support.runs import ok

pytestmark = pytest.mark.slow


async def run(*command, cwd):
    if not (shutil.which("npm") and (REACT / "node_modules").exists()):
        lacking("Node, and libs/react/node_modules, which `make test-all` installs")
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, cwd=cwd, stdout=pipe, stderr=pipe)
    output, errors = await process.communicate()
    assert process.returncode == 0, (output + errors).decode()
    return output.decode()


async def test_the_unit_tests_pass():
    assert "passed" in await run("npm", "test", cwd=REACT)


@pytest.mark.long
async def test_the_tarball_installs_type_checks_and_runs_an_agent(stack, api, shop, model, tmp_path):
    await run("npm", "pack", "--pack-destination", tmp_path, cwd=REACT)
    [tarball] = tmp_path.glob("*.tgz")
    shutil.copytree(Path(__file__).with_name("consumer"), tmp_path, dirs_exist_ok=True)
    # The oldest React that the library accepts. The console uses the newest.
    peers = ("react@18", "react-dom@18", "@types/react@18", "@types/react-dom@18")
    await run("npm", "install", "--ignore-scripts", "--no-audit", "--prefer-offline", tarball, *peers, cwd=tmp_path)
    await run(REACT / "node_modules/.bin/tsc", cwd=tmp_path)

    token = ok(await api.http.post("/tokens", json={"subject": "ann", "agents": ["helper"]}))["token"]
    task = model.script(Call("shop__lookup"), "It has shipped.").task
    call = "import { main } from './app.js'; console.log(JSON.stringify(await main(...process.argv.slice(1))))"
    seen = json.loads(await run("node", "--input-type=module", "--eval", call, stack.url, token, task, cwd=tmp_path))
    assert seen["frames"] == ["model_call", "tool_call", "model_call", "final"]
    assert (seen["answer"], seen["steps"], seen["tokensFetched"]) == ("It has shipped.", 3, 2)
    assert all(part in seen["html"] for part in ("Run agent", "eli-chat", "eli-run-detail"))
    assert ".eli-root" in Path(seen["styles"].removeprefix("file://")).read_text()

    modules = (tmp_path / "node_modules/@eli-ai/react/dist").rglob("*.js")
    using_react = [module.read_text() for module in modules if 'from "react";' in module.read_text()]
    assert using_react and all(text.startswith('"use client";') for text in using_react)
