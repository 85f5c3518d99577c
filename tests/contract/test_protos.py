"""The gRPC API stays compatible with every release, on the wire and in generated code, by `buf breaking`."""

import asyncio
import shutil
from functools import partial
from subprocess import PIPE, STDOUT

import pytest

from ports_cli.stack import binaries
from tests.contract.releases import PROTOS, RELEASES, every_release

pytestmark = pytest.mark.slow

# buf's exit code when it has something to report.
FOUND_BREAKS = 100


async def breaks(old, new):
    buf = await binaries.cached("buf", partial(binaries.from_conda, "buf")) / "bin" / "buf"
    process = await asyncio.create_subprocess_exec(buf, "breaking", new, "--against", old, stdout=PIPE, stderr=STDOUT)
    output = (await process.communicate())[0].decode()
    assert process.returncode == (FOUND_BREAKS if output else 0), output
    return output


@every_release
async def test_no_client_of_a_release_is_broken(release):
    release.check((await breaks(release.folder / "protos", PROTOS)).splitlines())


async def breaks_of(folder, text, replacement):
    """What is reported when this text changes in the first release's admission.proto."""
    released = RELEASES[0].folder / "protos"
    file = shutil.copytree(released, folder / "protos") / "ports_protos/v1/admission.proto"
    assert text in file.read_text()
    file.write_text(file.read_text().replace(text, replacement, 1))
    return await breaks(released, folder / "protos")


CANCEL, AGENT = "rpc CancelRun(CancelRunRequest) returns (Run);", "string agent = 1;"
BREAKS = {
    'RPC "CancelRun" on service "Admission" was deleted': (CANCEL, ""),
    "changed response type": (CANCEL, CANCEL.replace("(Run)", "(Feedback)")),
    'field "1" with name "agent" on message "CreateRunRequest" was deleted': (AGENT, "string agent = 99;"),
    'changed name from "agent" to "slug"': (AGENT, "string slug = 1;"),
    'changed type from "string" to "int64"': (AGENT, "int64 agent = 1;"),
    '"go_package" changed': ("portsv1", "v1"),
}
ADDITIONS = {
    "a method": (CANCEL, CANCEL + CANCEL.replace("rpc CancelRun", "rpc PauseRun")),
    "a field": (AGENT, f"{AGENT} optional int32 priority = 99;"),
}


@pytest.mark.parametrize("expected", BREAKS)
async def test_a_break_is_reported(tmp_path, expected):
    assert expected in await breaks_of(tmp_path, *BREAKS[expected])


@pytest.mark.parametrize("addition", ADDITIONS)
async def test_an_addition_is_not_reported(tmp_path, addition):
    assert await breaks_of(tmp_path, *ADDITIONS[addition]) == ""
