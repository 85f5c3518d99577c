"""Tries the keys on every stored secret."""

from ports_cli.operator.doctor.finding import Finding
from ports_cli.operator.key_rotation import survey
from ports_cli.output.terminal import counted
from ports_common.base.secret_box import SecretBox
from ports_common.base.settings import OutboundSettings
from ports_common.database.pool import Database


async def check_secret_key(database: Database, settings: OutboundSettings) -> Finding:
    found = await survey(database, SecretBox(settings))
    stored = counted(found.stored, "stored secret")
    if found.unreadable:
        fault = f"cannot decrypt {len(found.unreadable):,} of {stored}, such as that of {found.unreadable[0]}"
        advice = "put the key that they were saved with in PORTS_SECRET_KEY or PORTS_PREVIOUS_SECRET_KEYS"
        return Finding("secret key", "failed", f"{fault}; {advice}")
    if not settings.secret_key:
        return Finding("secret key", "warning", "PORTS_SECRET_KEY is not set, so tenants cannot store secrets")
    if found.previous:
        fault = f"only a previous key decrypts {len(found.previous):,} of {stored}"
        return Finding("secret key", "warning", f"{fault}; run `ports secrets rotate` before you drop it")
    return Finding("secret key", "ok", f"decrypts {stored}" if found.stored else "set")
