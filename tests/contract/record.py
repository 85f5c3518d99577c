"""Records this source tree as the release that pyproject.toml names. `make release-baseline` runs it."""

import argparse
import asyncio
import shutil
import tempfile
import tomllib
from datetime import UTC, datetime
from pathlib import Path

from ports_cli.operator.backup.saving import save
from tests.contract import database_fixture, manual, sample
from tests.contract.openapi_document import current_document
from tests.contract.releases import DOCUMENTED, FOLDER, OPENAPI, PROTOS, ROOT, as_json, migration_checksums
from tests.contract.webhook_bodies import webhook_bodies
from tests.support.cluster import Cluster
from tests.support.embedding_server import EmbeddingServer
from tests.support.model_server import ModelServer
from tests.support.receiver import Receiver
from tests.support.runs import ok
from tests.support.tool_server import ToolServer

# What these fields say depends on the day on which they are read.
BY_THE_CALENDAR = ("nextTimes", "month")


def record_interfaces(folder):
    for file in (OPENAPI, folder / "openapi.json"):
        file.write_text(current_document(), "utf-8")
    for proto in PROTOS.rglob("*.proto"):
        copy = folder / proto.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(proto, copy)
    (folder / "migrations.json").write_text(as_json(migration_checksums()))


async def documented_names():
    names = {kind: collect() for kind, collect in manual.IN_PYTHON.items()} | {"react": await manual.react_names()}
    async with ModelServer() as model, Cluster(None, slots={"default": model.slot()}) as cluster:
        names["webhooks"] = await webhook_bodies(cluster, model)
    return {kind: manual.shown(kind, each) for kind, each in names.items()}


async def record_database(folder):
    async with (
        ModelServer() as model,
        ToolServer() as shop,
        Receiver() as receiver,
        EmbeddingServer() as embedder,
        Cluster(None, slots=sample.slots(model, embedder), env=sample.CLUSTER_ENV) as cluster,
    ):
        first, second = await sample.fill(cluster, model, shop, receiver)
        # Before the replies, since a search is paid for, and a test's searches must start from the same books.
        rows = await database_fixture.dump(cluster.urls.admin)
        facts = {"recordedAt": datetime.now(UTC).isoformat(), **await _with_replies(cluster, first)}
        facts["conversations"] = await _with_replies(cluster, second)
        for name, text in (("database.sql", rows), ("database.json", as_json(facts))):
            for stand_in, server in database_fixture.stand_ins(shop, receiver, embedder):
                text = text.replace(server, stand_in)
            (folder / name).write_text(text, "utf-8")
        with (folder / "backup.zip").open("wb") as backup:
            await save(cluster.urls.owner, backup)


async def _with_replies(cluster, facts):
    http, paths = cluster.client(facts["keys"]["admin"]), facts.pop("paths")
    return facts | {"replies": {path: _timeless(ok(await http.get(path))) for path in paths}}


def _timeless(value):
    if isinstance(value, dict):
        return {name: _timeless(each) for name, each in value.items() if name not in BY_THE_CALENDAR}
    return [_timeless(each) for each in value] if isinstance(value, list) else value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.contract.record", description=__doc__)
    parser.add_argument("--replace", action="store_true", help="record it again: only if it has not been published")
    options = parser.parse_args()
    target = FOLDER / tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    if target.exists() and not options.replace:
        parser.error(f"{target.name} is recorded already: raise the version or, if it is unpublished, pass --replace")
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch, "release")).mkdir()
        record_interfaces(draft)
        asyncio.run(record_database(draft))
        (DOCUMENTED / f"{target.name}.json").write_text(as_json(asyncio.run(documented_names())))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(draft, target)
    print(f"Recorded {target.relative_to(ROOT)}")
