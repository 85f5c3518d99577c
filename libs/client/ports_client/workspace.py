"""The operations on keys, end users and usage."""

from collections.abc import Sequence
from typing import Unpack

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.models import ApiKey, CreatedApiKey, Token, Usage
from ports_client.options import KeyRequestOptions, TokenRequestOptions
from ports_client.shapes import Id, Page


class WorkspaceOperations:
    @operation
    def create_key(self, name: str, **options: Unpack[KeyRequestOptions]) -> Call[CreatedApiKey]:
        return Call("POST", "/keys", as_(CreatedApiKey), body=given(name=name, **options))

    @listing
    def list_keys(self) -> Call[Page[ApiKey]]:
        return Call("GET", "/keys", as_(Page[ApiKey]))

    @operation
    def revoke_key(self, key_id: Id) -> Call[None]:
        return Call("DELETE", path("keys", key_id), nothing)

    @operation
    def create_token(self, subject: str, agents: Sequence[str], **options: Unpack[TokenRequestOptions]) -> Call[Token]:
        """A token that is safe in one end user's browser. It forks or resumes only with that in `allow`."""
        body = given(subject=subject, agents=agents, **options)
        return Call("POST", "/tokens", as_(Token), body=body, repeatable=True)

    @operation
    def erase_subject(self, subject: str) -> Call[None]:
        """Erase an end user's runs, threads, memory and tokens. Spend totals stay."""
        return Call("DELETE", path("subjects", subject), nothing)

    @operation
    def get_usage(self) -> Call[Usage]:
        return Call("GET", "/usage", as_(Usage))
