"""Finds which key each stored secret needs, and moves those under a previous key to the current one."""

from dataclasses import dataclass, field

from ports_cli.operator.store import secrets
from ports_cli.operator.store.secrets import StoredSecret
from ports_common.base.secret_box import SecretBox, UnreadableSecret
from ports_common.database.pool import Database

# A further pass is needed only while some gateway still saves with a previous key.
MAX_PASSES = 3


@dataclass
class Survey:
    """The stored secrets, by the key that opens them."""

    current: int = 0
    previous: list[StoredSecret] = field(default_factory=list)
    unreadable: list[StoredSecret] = field(default_factory=list)

    @property
    def stored(self) -> int:
        return self.current + len(self.previous) + len(self.unreadable)


async def survey(database: Database, box: SecretBox) -> Survey:
    found = Survey()
    async for secret in secrets.every_secret(database):
        try:
            if box.needs_previous_key(secret.workspace.id, secret.sealed):
                found.previous.append(secret)
            else:
                found.current += 1
        except UnreadableSecret:
            found.unreadable.append(secret)
    return found


async def rotate(database: Database, box: SecretBox) -> tuple[int, Survey]:
    """How many it moved, and what it found afterwards. Each moves in a commit of its own, so it may stop anywhere."""
    moved, found = 0, await survey(database, box)
    for _ in range(MAX_PASSES):
        if not found.previous:
            break
        for secret in found.previous:
            sealed = box.seal(secret.workspace.id, box.unseal(secret.workspace.id, secret.sealed))
            moved += await secrets.replace_secret(database, secret, sealed)
        found = await survey(database, box)
    return moved, found
