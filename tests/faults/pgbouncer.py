"""PgBouncer in transaction mode, from the same sources and cache as the local stack's servers."""

import os
import shutil
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from ports_cli.loopback import HOST, Reservations
from ports_cli.stack import binaries
from ports_cli.stack.child import Child
from ports_cli.stack.postgres import UNPRIVILEGED_USER
from tests.faults.rig import through
from tests.support.processes import Process

CONFIG = """
[databases]
* = host={host} port={postgres_port}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = 5
max_client_conn = 500
log_connections = 0
log_disconnections = 0
"""


@asynccontextmanager
async def local_pgbouncer(service_url):
    prefix, postgres = await binaries.cached("pgbouncer", _install), urlsplit(service_url)
    with Reservations() as reservations, tempfile.TemporaryDirectory(prefix="ports-pgbouncer-") as name:
        folder, port = Path(name), reservations.reserve()
        (folder / "pgbouncer.ini").write_text(CONFIG.format(host=HOST, port=port, postgres_port=postgres.port))
        (folder / "users.txt").write_text(f'"{postgres.username}" "{postgres.password}"\n')
        user = UNPRIVILEGED_USER if os.geteuid() == 0 else None  # it refuses root, as Postgres does
        if user:
            shutil.chown(folder, user)

        async def answers():
            try:
                await (await asyncpg.connect(through(port, service_url))).close()
            except OSError:
                return False
            return True

        command = [next(prefix.glob("**/*bin/pgbouncer")), "pgbouncer.ini"]
        env = {"LD_LIBRARY_PATH": ":".join(map(str, prefix.glob("usr/lib/*-linux-gnu")))}
        process = Process(Child("pgbouncer", command, folder / "pgbouncer.log", env, answers, folder, user), port)
        try:
            await process.start()
            yield process
        finally:
            await process.close()


async def _install(prefix):
    try:
        await binaries.from_conda("pgbouncer", prefix)
    except binaries.NotInstalled:
        # With the two libraries that a base system lacks. Their packages' names differ between releases.
        libraries = "?and(?version(.), ?or(?name(^libevent-2), ?name(^libc-?ares2$)))"
        await binaries.from_debian(prefix, "pgbouncer", libraries)
