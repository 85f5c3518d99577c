"""What is kept of each release, in `releases/VERSION`, so that every later one can be checked against it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from ports_common.database import schema
from tests.contract.deliberate import unexcused

ROOT = Path(__file__).parents[2]
FOLDER = Path(__file__).with_name("releases")
# The names that each release's manual showed.
DOCUMENTED = Path(__file__).with_name("documented")
OPENAPI = ROOT / "openapi.json"
PROTOS = ROOT / "protos"


@dataclass(frozen=True)
class Release:
    folder: Path

    def text(self, name):
        return (self.folder / name).read_text("utf-8")

    def json(self, name):
        return json.loads(self.text(name))

    def documented(self, kind):
        return json.loads((DOCUMENTED / f"{self.folder.name}.json").read_text("utf-8"))[kind]

    def check(self, breaks):
        """Fails unless each of these lines is a deliberate break."""
        found = unexcused(breaks, (ROOT / "CHANGELOG.md").read_text("utf-8"))
        assert not found, "\n".join([self.advice, *found])

    @property
    def advice(self):
        return f"This breaks what release {self.folder.name} promised. docs/releasing.md says what to do instead."


RELEASES = [Release(file.parent) for file in sorted(FOLDER.glob("*/migrations.json"))]
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.folder.name)


def migration_checksums():
    return {name: hashlib.sha256(sql.encode()).hexdigest() for name, sql in schema.migrations().items()}


def as_json(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"
