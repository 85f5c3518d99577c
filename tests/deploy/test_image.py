"""The Dockerfile, built with buildah, and the compose file's services run from that image.

No registry is needed: the base is bootstrapped from Debian's packages, and trusts what this machine trusts.
"""

import asyncio
import json
import os
import shutil
import signal
import ssl
import tempfile
from contextlib import AsyncExitStack, ExitStack
from functools import partial

import psutil
import pytest

from ports_cli.loopback import Reservations
from ports_cli.stack import binaries
from ports_cli.stack.child import Child
from ports_cli.stack.services import says_ready
from tests.deploy.first_run import client, first_run
from tests.deploy.manifests import new_secrets
from tests.deploy.programs import DEPLOY, ROOT, lacking, program, run
from tests.support.cluster import SERVICES
from tests.support.processes import Process
from tests.support.servers import local_nats, local_postgres

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

UID = 10001
MEMORY = "/dev/shm"
STORE_BYTES = 6 * 1024**3


@pytest.fixture
async def compose(tmp_path):
    """The services of the compose file, as Docker Compose itself resolves them, with secrets from the script."""
    (tmp_path / "env").write_text("".join(f"{name}={value}\n" for name, value in (await new_secrets()).items()))
    command = [await program("docker-compose"), "--file", DEPLOY / "compose.yaml", "--env-file", tmp_path / "env"]
    config, warnings = await run(*command, "config", "--format", "json", env={"HOME": str(tmp_path)})
    assert warnings == ""
    return json.loads(config)["services"]


async def bootstrap_debian(prefix):
    # In namespaces of its own, so that an interruption leaves no process running and no /proc mounted in the cache.
    await run("unshare", "--mount", "--pid", "--kill-child", "debootstrap", "--variant=minbase", "bookworm", prefix)
    for folder in ("var/cache/apt/archives", "var/lib/apt/lists", "usr/share/locale", "usr/share/doc", "dev"):
        shutil.rmtree(prefix / folder)
        (prefix / folder).mkdir()


@pytest.fixture
def stores():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
async def buildah(stores, tmp_path):
    """The command, with a store of its own that holds the image `base`."""
    if os.geteuid() or not (shutil.which("buildah") and shutil.which("debootstrap")):
        lacking("root, buildah and debootstrap")
    # The vfs driver works anywhere, but copies every file for each layer, which takes minutes on a slow disk.
    in_memory = shutil.disk_usage(MEMORY).free > STORE_BYTES and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC
    store = stores.enter_context(tempfile.TemporaryDirectory(dir=MEMORY if in_memory else tmp_path))
    command = [shutil.which("buildah"), "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run"]
    await run(*command, "from", "--name=base", "scratch")
    await run(*command, "add", "base", await binaries.cached("debian-12-base", bootstrap_debian), "/")
    await run(*command, "copy", "base", ssl.get_default_verify_paths().cafile, "/etc/test-authorities.pem")
    trust = [f"--env={name}=/etc/test-authorities.pem" for name in ("SSL_CERT_FILE", "PIP_CERT")]
    await run(*command, "config", *trust, "base")
    await run(*command, "commit", "--rm", "base", "base")
    return command


async def test_compose_builds_the_image_that_it_runs_and_publishes_only_the_gateway(compose):
    [builder] = [service for service in compose.values() if "build" in service]
    assert (builder["build"]["context"], builder["build"]["dockerfile"]) == (str(ROOT), "deploy/Dockerfile")
    assert {compose[name]["image"] for name in (*SERVICES, "migrate")} == {builder["image"]}
    published = [(name, port["host_ip"]) for name, service in compose.items() for port in service.get("ports", ())]
    assert published == [("gateway", "127.0.0.1")]
    [config] = compose["ports-nats"]["volumes"]
    assert config["source"] == str(DEPLOY / "k8s/overlays/evaluation/nats.conf")


@pytest.mark.long
async def test_the_image_runs_the_compose_files_services_without_root(buildah, compose, tmp_path):
    build = ["build", "--isolation=chroot", "--pull-never", "--build-arg=BASE_IMAGE=localhost/base", "--tag=ports"]
    await run(*buildah, *build, "--file", DEPLOY / "Dockerfile", ROOT)
    await run(*buildah, "from", "--pull-never", "--name=ports", "localhost/ports")
    entrypoint = json.loads((await run(*buildah, "inspect", "ports"))[0])["OCIv1"]["config"]["Entrypoint"]
    inside = [*buildah, "run", "--isolation=chroot"]
    user_and_writable_files = "id -u; find /etc /opt /usr -writable -not -type l 2>/dev/null; :"
    assert (await run(*inside, "ports", "--", "sh", "-c", user_and_writable_files))[0] == f"{UID}\n"

    async with AsyncExitStack() as stack:
        postgres, superuser_url = await stack.enter_async_context(local_postgres(tmp_path))
        _, nats_url = await stack.enter_async_context(local_nats(tmp_path))
        reservations = stack.enter_context(Reservations())
        # Containers share this machine's network here, so each name and port becomes a free port on loopback.
        swaps = {"ports-postgres:5432": postgres.address}
        for name in SERVICES:
            if listen := compose[name]["environment"].get("PORTS_LISTEN"):
                swaps[listen] = swaps[listen.replace("0.0.0.0", name)] = f"127.0.0.1:{reservations.reserve()}"
        servers = {"PORTS_ADMIN_DATABASE_URL": superuser_url, "PORTS_NATS_URL": nats_url}

        def command(service, *arguments, ops_port=None):
            def local(text):
                for old, new in (swaps | {"0.0.0.0:9090": f"127.0.0.1:{ops_port}"}).items():
                    text = text.replace(old, new)
                return text.replace("127.0.0.1:9090", f"127.0.0.1:{ops_port}")

            spec = compose[service]
            env = [f"--env={name}={servers.get(name) or local(value)}" for name, value in spec["environment"].items()]
            arguments = arguments or [*(spec.get("entrypoint") or entrypoint), *(spec.get("command") or ())]
            return [*inside, *env, "ports", "--", *map(local, arguments)]

        assert (await run(*command("create-roles")))[0] == ""
        await run(*command("migrate"))
        processes = {}
        for name in SERVICES:
            ops_port = reservations.reserve()
            log, probe = tmp_path / f"{name}.log", partial(says_ready, ops_port)
            child = Child(name, command(name, ops_port=ops_port), log, {"PATH": os.environ["PATH"]}, probe)
            processes[name] = Process(child, ops_port=ops_port)
            stack.push_async_callback(processes[name].close)
            await processes[name].start(wait=False)
        for name, process in processes.items():
            await process.wait_ready()
            await run(*command(name, *compose[name]["healthcheck"]["test"][1:], ops_port=process.ops_port))

        created, _ = await run(*command("gateway", "ports", "workspace", "create", "acme", "--json"))
        async with client(swaps["gateway:8080"], json.loads(created)["apiKey"]) as http:
            await first_run(http)

        # The image must also hold what only a real provider needs.
        real_model = ["env", "PORTS_MODEL=openai/gpt-5-mini", "OPENAI_API_KEY=unused", "ports", "doctor", "worker"]
        assert "default is openai/gpt-5-mini" in (await run(*command("worker", *real_model, ops_port=1)))[0]

        for process in processes.values():
            [init] = [child for child in psutil.Process(process.pid).children(True) if child.name() == entrypoint[0]]
            assert {member.uids().effective for member in (init, *init.children(True))} == {UID}
            init.send_signal(signal.SIGTERM)
        assert await asyncio.gather(*(process.wait() for process in processes.values())) == [0] * len(SERVICES)
