"""The folder in which `ports up` keeps everything, and the file by which other commands find the running stack."""

import fcntl
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar
from uuid import UUID

from pydantic import Field, ValidationError

from ports_common.base.errors import StartupError, describe_problems
from ports_common.base.shapes import Shape

PROJECT_FOLDER = Path(".ports")
# A command that asks whether the stack is running holds the lock for an instant.
LOCK_SECONDS = 0.5

S = TypeVar("S", bound=Shape)


class StackProcess(Shape):
    service: str
    pid: int


class RunningStack(Shape):
    """`stack.json`"""

    url: str
    api_key: str
    operator_key: str
    workspace_id: UUID
    database_url: str
    migration_database_url: str | None
    nats_url: str
    grpc: dict[str, str]
    processes: list[StackProcess]


def _new_secret() -> str:
    return secrets.token_hex(24)


class Kept(Shape):
    """`secrets.json`: what stays the same from one start to the next."""

    postgres_password: str = Field(default_factory=_new_secret)
    owner_password: str = Field(default_factory=_new_secret)
    service_password: str = Field(default_factory=_new_secret)
    nats_password: str = Field(default_factory=_new_secret)
    secret_key: str = Field(default_factory=_new_secret)
    api_key: str = ""
    operator_key: str = ""
    ports: dict[str, int] = Field(default_factory=dict)


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def find(cls, chosen: Path | None = None) -> Self:
        """The chosen folder, else PORTS_DATA_DIR, else `.ports` if there is one here, else the user's own."""
        if named := chosen or os.environ.get("PORTS_DATA_DIR"):
            return cls(Path(named).expanduser().absolute())
        if PROJECT_FOLDER.is_dir():
            return cls(PROJECT_FOLDER.absolute())
        return cls(Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "ports")

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the only stack in this folder. The kernel drops the lock however this process ends."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.logs.mkdir(mode=0o700, exist_ok=True)
            lock = (self.path / "lock").open("a+")
        except OSError as error:
            raise StartupError(f"cannot use {self.path} as the data folder: {error.strerror}") from None
        with lock:
            deadline = time.monotonic() + LOCK_SECONDS
            while not try_lock(lock.fileno()):
                if time.monotonic() > deadline:
                    lock.seek(0)
                    raise StartupError(
                        f"another stack (process {lock.read()}) is using {self.path};"
                        " stop it or choose another --data-dir"
                    )
                time.sleep(LOCK_SECONDS / 10)
            lock.truncate(0)
            print(os.getpid(), end="", file=lock, flush=True)
            self.withdraw()
            yield

    def running_stack(self) -> RunningStack | None:
        """None unless a stack is ready here. One that was killed leaves `stack.json` behind, but not its lock."""
        try:
            with (self.path / "lock").open() as lock:
                if try_lock(lock.fileno(), fcntl.LOCK_SH):
                    return None
        except FileNotFoundError:
            return None
        return self.read("stack.json", RunningStack)

    def publish(self, stack: RunningStack) -> None:
        self.write("stack.json", stack)

    def withdraw(self) -> None:
        (self.path / "stack.json").unlink(missing_ok=True)

    def kept(self) -> Kept:
        if kept := self.read("secrets.json", Kept):
            return kept
        if (self.path / "postgres").exists():
            raise StartupError(f"{self.path} has a database but not secrets.json, which holds its passwords")
        return Kept()

    def keep(self, kept: Kept) -> None:
        self.write("secrets.json", kept)

    def read(self, name: str, shape: type[S]) -> S | None:
        try:
            return shape.model_validate_json((self.path / name).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise StartupError(f"{self.path / name} is damaged: {describe_problems(error.errors())}") from None

    def write(self, name: str, content: Shape) -> None:
        """Readers see the old file or the new one, and only its owner can read either."""
        with tempfile.NamedTemporaryFile("w", dir=self.path, prefix=f".{name}.", delete=False) as draft:
            print(content.model_dump_json(indent=2), file=draft, flush=True)
            os.fsync(draft.fileno())
        Path(draft.name).replace(self.path / name)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
