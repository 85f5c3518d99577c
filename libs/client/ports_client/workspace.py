"""Keys, end users and usage: what the API returns about them, and their operations."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import Field

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.shapes import Id, Page, Reply


class ApiKey(Reply):
    id: str
    name: str
    hint: str
    scopes: list[str]
    created_at: datetime


class CreatedApiKey(ApiKey):
    key: str = Field(repr=False)


class EndUserToken(Reply):
    token: str = Field(repr=False)
    expires_at: datetime


class MonthSpend(Reply):
    month: str
    spent_usd: float
    estimated_usd: float = 0


class Usage(Reply):
    active_runs: int
    max_active_runs: int
    month: str
    spent_usd: float
    estimated_usd: float = 0
    held_usd: float
    monthly_spend_usd: float
    months: list[MonthSpend]


class WorkspaceOperations:
    @operation
    def create_key(self, name: str, *, scopes: Sequence[str] | None = None) -> Call[CreatedApiKey]:
        return Call("POST", "/keys", as_(CreatedApiKey), body=given(name=name, scopes=scopes))

    @listing
    def list_keys(self) -> Call[Page[ApiKey]]:
        return Call("GET", "/keys", as_(Page[ApiKey]))

    @operation
    def revoke_key(self, key_id: Id) -> Call[None]:
        return Call("DELETE", path("keys", key_id), nothing)

    @operation
    def create_token(
        self,
        subject: str,
        agents: Sequence[str],
        *,
        ttl_seconds: int | None = None,
        metadata: Mapping[str, str] | None = None,
        allow: Sequence[str] | None = None,
    ) -> Call[EndUserToken]:
        """A token that is safe in one end user's browser. It forks or resumes only with that in `allow`."""
        body = given(subject=subject, agents=agents, ttl_seconds=ttl_seconds, metadata=metadata, allow=allow)
        return Call("POST", "/tokens", as_(EndUserToken), body=body, repeatable=True)

    @operation
    def erase_subject(self, subject: str) -> Call[None]:
        """Erase an end user's runs, threads, memory and tokens. Spend totals stay."""
        return Call("DELETE", path("subjects", subject), nothing)

    @operation
    def get_usage(self) -> Call[Usage]:
        return Call("GET", "/usage", as_(Usage))
