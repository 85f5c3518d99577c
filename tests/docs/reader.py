"""Follows a page as its reader would: one shell, the blocks in order, and "y" to every question."""

import asyncio
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.docs.blocks import ROOT, blocks_of

QUESTIONS = 5


@dataclass(frozen=True)
class Transcript:
    exit_code: int
    output: str

    def succeeded(self):
        assert self.exit_code == 0, self.output
        return self.output


def as_script(blocks):
    """Each line of code keeps the number that it has on its page."""
    lines = []
    for block in blocks:
        if block.runs and block.language == "sh":
            opening, closing = "", ""
        elif block.runs:
            opening, closing = "python - <<'END_OF_BLOCK'", "END_OF_BLOCK"
        elif block.file_name:
            opening, closing = f"cat > {block.file_name} <<'END_OF_BLOCK'", "END_OF_BLOCK"
        else:
            continue
        lines += [""] * (block.line - 1 - len(lines)) + [opening, *block.code.splitlines(), closing]
    return "\n".join(lines)


async def follow(page, folder, env, *, script=None):
    """`folder` is made to look like a checkout. The first command or request that fails ends the page."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / ".curlrc").write_text("fail-with-body\n")
    name_the_line = f"trap 'echo \"{page}:$LINENO failed: $BASH_COMMAND\"' ERR; "
    path = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", os.environ["PATH"])])
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as typing, open(terminal, "rb") as stdin:  # noqa: PTH123 - descriptors
        typing.write(b"y\n" * QUESTIONS)
        shell = await asyncio.create_subprocess_exec(
            *("bash", "-Eeuo", "pipefail", "-c", name_the_line + (script or as_script(blocks_of(page)))),
            cwd=folder,
            env=env | {"PATH": path, "HOME": str(folder), "PYTHONUTF8": "1"},
            stdin=stdin,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            output, _ = await shell.communicate()
        finally:
            if shell.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
    return Transcript(shell.returncode, output.decode())
