"""Webhooks and their deliveries: what the API returns about them, and their operations."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.shapes import Id, Page, Reply, TaggedReply


class Webhook(TaggedReply):
    name: str
    url: str
    events: list[str]
    created_at: datetime
    updated_at: datetime
    # Only from the call that set it.
    secret: str | None = Field(default=None, repr=False)


class DeliveryAttempt(Reply):
    started_at: datetime
    duration_ms: int
    status_code: int | None = None
    error: str | None = None


class Delivery(Reply):
    id: str
    type: str
    run_id: str | None = None
    status: str
    error: str | None = None
    attempts: list[DeliveryAttempt]
    next_attempt_at: datetime | None = None
    created_at: datetime
    # Not in a list.
    body: Any = None


class WebhookOperations:
    @operation
    def put_webhook(
        self,
        name: str,
        url: str,
        events: Sequence[str],
        *,
        secret: str | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Call[Webhook]:
        """Create or replace a webhook. A new one comes back with its secret, which is not shown again."""
        body = given(url=url, events=events, secret=secret)
        # After a lost reply, a repeat would succeed without the secret that the first request made.
        call = Call("PUT", path("webhooks", name), as_(Webhook), body=body, repeatable=secret is not None)
        return call.only_if(if_match, if_none_match)

    @operation
    def get_webhook(self, name: str) -> Call[Webhook]:
        return Call("GET", path("webhooks", name), as_(Webhook))

    @listing
    def list_webhooks(self) -> Call[Page[Webhook]]:
        return Call("GET", "/webhooks", as_(Page[Webhook]))

    @operation
    def delete_webhook(self, name: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("webhooks", name), nothing).only_if(if_match)

    @listing
    def list_webhook_deliveries(
        self, webhook: str, *, status: str | None = None, run_id: Id | None = None
    ) -> Call[Page[Delivery]]:
        """Newest first."""
        query = given(status=status, run_id=run_id)
        return Call("GET", path("webhooks", webhook, "deliveries"), as_(Page[Delivery]), query)

    @operation
    def get_webhook_delivery(self, webhook: str, delivery_id: Id) -> Call[Delivery]:
        return Call("GET", path("webhooks", webhook, "deliveries", delivery_id), as_(Delivery))

    @operation
    def redeliver_webhook(self, webhook: str, delivery_id: Id) -> Call[Delivery]:
        """Send it again now, with the same id and body."""
        route = path("webhooks", webhook, "deliveries", delivery_id, "redeliver")
        return Call("POST", route, as_(Delivery), repeatable=True)
