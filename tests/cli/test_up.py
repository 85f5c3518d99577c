import json
import os
import shutil
import signal
import socket
import stat
import subprocess
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.cli.supervised import START_SECONDS, cause_of_failure, survivors, up
from tests.support.waiting import eventually

EVERY_PROCESS = {"postgres", "nats", "gateway", "admission", "streamer", "worker", "mcp"}


async def answers_a_question(stack):
    with suppress(httpx.TransportError):
        created = await stack.request("POST", "/agents/demo/runs", json={"input": "What is the data folder?"})
        if created.is_success:
            run = await stack.request("GET", f"/runs/{created.json()['id']}", params={"wait": 60})
            return run.is_success and run.json()["status"] == "succeeded"
    return False


async def test_the_demo_answers_serves_other_commands_and_stops_without_a_trace(tmp_path, command, monkeypatch):
    async with up(tmp_path, "--demo", wait=False) as stack:
        await eventually(lambda: (stack.data / "stack.json").exists() or not stack.running, START_SECONDS)
        assert (await stack.request("GET", "/agents/demo")).is_success
        await stack.wait_ready()
        published = stack.stack
        for part in ("`extractive`", "--model", "kb_search", "another worker resumes the run", "\n[", "succeeded"):
            assert part in stack.output
        assert f"  export PORTS_URL={published['url']} PORTS_API_KEY={published['apiKey']}\n" in stack.output
        [curl] = [line for line in stack.output.splitlines() if line.startswith("  curl ")]
        printed = subprocess.run(curl, shell=True, capture_output=True, env={"PATH": os.environ["PATH"]}).stdout
        assert "--model" in json.loads(printed)["answer"]
        assert stack.pids.keys() == EVERY_PROCESS
        for secret in ("stack.json", "secrets.json"):
            assert stat.S_IMODE((stack.data / secret).stat().st_mode) == 0o600
        family = stack.family()
        sockets = [each for pid in stack.pids.values() for each in psutil.Process(pid).net_connections("tcp")]
        listening = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}

        monkeypatch.setenv("PORTS_DATA_DIR", str(stack.data))
        assert (await command("run", "demo", "What is the data folder?", "--json")).json["citations"]
        assert (await command("workspace", "create", "second", "--json")).json["apiKey"].startswith("eli_sk_")
        assert (await command("migrate", "--json")).json == {"applied": []}
        second = await cause_of_failure(tmp_path / "second", "--data-dir", stack.data)
        assert f"another stack (process {stack.pid})" in second
        assert stack.stack == published

        assert await stack.terminate() == 0
        assert survivors(family) == []
        assert not (stack.data / "stack.json").exists()


async def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in await cause_of_failure(tmp_path, "--port", str(port))


async def test_a_wrong_models_file_is_named_before_anything_starts(tmp_path, command):
    (tmp_path / "models.yaml").write_text("default:\n\tmodel: extractive\n")
    refused = await command(
        "up", "--port", 0, "--data-dir", tmp_path / "data", "--models", tmp_path / "models.yaml", code=78
    )
    assert "models.yaml: line 2" in refused.cause
    assert not (tmp_path / "data").exists()


@pytest.mark.slow
@pytest.mark.long
async def test_an_unpriced_model_is_named(tmp_path):
    cause = await cause_of_failure(tmp_path, "--model", "openai/never-heard-of-it", env={"OPENAI_API_KEY": "unused"})
    assert "never-heard-of-it" in cause and "price" in cause
    assert "database system is shut down" in (tmp_path / "data/logs/postgres.log").read_text()


@pytest.mark.slow
@pytest.mark.long
async def test_any_process_that_is_killed_comes_back_on_the_same_port(tmp_path):
    async with up(tmp_path, "--demo") as stack:
        before = stack.stack
        for service, pid in stack.pids.items():
            os.kill(pid, signal.SIGKILL)
            await eventually(lambda service=service, pid=pid: stack.pids[service] != pid)
        await eventually(lambda: answers_a_question(stack), seconds=90)
        assert stack.stack | {"processes": []} == before | {"processes": []}
        assert len(survivors(map(psutil.Process, stack.pids.values()))) == len(EVERY_PROCESS)


@pytest.mark.slow
@pytest.mark.long
async def test_a_killed_supervisor_leaves_no_orphan_and_the_next_start_has_the_same_data(
    tmp_path, command, monkeypatch
):
    async with up(tmp_path, "--demo", "--workers", "2") as stack:
        first, family = stack.stack, stack.family()
        assert [process["service"] for process in first["processes"]].count("worker") == 2
        psutil.Process(stack.pids["postgres"]).suspend()  # so that it cannot heed the kernel's signal
        await stack.child.kill()
        monkeypatch.setenv("PORTS_DATA_DIR", str(stack.data))
        assert "no stack is running" in (await command("usage", code=1)).cause

        await stack.start()
        assert survivors(family) == []
        assert stack.stack | {"processes": []} == first | {"processes": []}
        assert len((await stack.request("GET", "/runs")).json()["items"]) == 2

        family = stack.family()
        await stack.child.kill()
        await eventually(lambda: not survivors(family))


@pytest.mark.slow
@pytest.mark.long
async def test_a_copy_of_the_data_folder_has_the_data_and_a_revoked_key_is_replaced(tmp_path):
    async with up(tmp_path, "--demo") as stack:
        revoked = stack.stack["apiKey"]
        [key] = (await stack.request("GET", "/keys")).json()["items"]
        (await stack.request("DELETE", f"/keys/{key['id']}")).raise_for_status()
    shutil.copytree(tmp_path / "data", tmp_path / "a copy" / "data")
    # As after a power cut, when the server's process id has gone to something else.
    (tmp_path / "a copy/data/postgres/postmaster.pid").write_text(f"{os.getpid()}\n")
    async with up(tmp_path / "a copy") as stack:
        assert stack.stack["apiKey"] != revoked
        assert len((await stack.request("GET", "/runs")).json()["items"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("log", ["postgres.log", "worker-1.log"])
@pytest.mark.long
async def test_stopping_it_while_it_starts_leaves_nothing_and_spoils_nothing(tmp_path, log):
    async with up(tmp_path, "--demo", wait=False) as stack:
        await eventually((stack.data / "logs" / log).exists, seconds=120)
        family = stack.family()
        assert await stack.terminate() == 0
        assert survivors(family) == [] and "Traceback" not in stack.output
        await stack.start()
        assert "succeeded" in stack.output


@pytest.mark.slow
@pytest.mark.long
async def test_it_uses_servers_that_it_is_given(tmp_path, servers):
    urls = await servers.new_database(migrated=False)
    env = {"PORTS_DATABASE_URL": urls.service, "PORTS_NATS_URL": servers.nats_url}
    assert "run `ports migrate` with PORTS_MIGRATION_DATABASE_URL" in await cause_of_failure(tmp_path, env=env)
    assert "ports db init" in await cause_of_failure(tmp_path, env=env | {"PORTS_DATABASE_URL": urls.admin})
    async with up(tmp_path, "--demo", env=env | {"PORTS_MIGRATION_DATABASE_URL": urls.owner}) as stack:
        assert stack.pids.keys() == EVERY_PROCESS - {"postgres", "nats"}
        assert "succeeded" in stack.output
        assert urls.owner not in psutil.Process(stack.pids["gateway"]).environ().values()
