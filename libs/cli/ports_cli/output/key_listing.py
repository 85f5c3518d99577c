"""How every kind of key is shown."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol
from uuid import UUID

from ports_cli.output.terminal import note, print_fields, print_items, print_json, print_result


class ListedKey(Protocol):
    @property
    def id(self) -> UUID | str: ...
    @property
    def name(self) -> str: ...
    @property
    def hint(self) -> str: ...
    @property
    def created_at(self) -> datetime: ...


def show_keys(keys: Sequence[ListedKey], as_json: bool, *, also: str | None = None) -> None:
    """`also` names one more attribute, which gets a column."""
    extra = [also] if also else []
    rows = ([key.id, key.name, f"{key.hint}…", key.created_at, *(getattr(key, name) for name in extra)] for key in keys)
    print_items(keys, as_json, ["id", "name", "key", "created", *extra], rows, empty="There are no keys.")


def show_new_key(key_id: UUID | str, secret: str, as_json: bool, scopes: Sequence[str] | None = None) -> None:
    if as_json:
        return print_json({"id": key_id, "key": secret} | ({"scopes": scopes} if scopes else {}))
    print_fields({"Id": key_id, "Key": secret, "Scopes": scopes})
    return note("Keep the key: it is shown only now.")


def show_revoked(key_id: UUID, as_json: bool) -> None:
    print_result({"id": key_id, "revoked": True}, as_json, f"Revoked {key_id}. It stops working within 5 s.")
