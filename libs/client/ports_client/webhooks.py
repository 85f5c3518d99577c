"""The operations on webhooks and their deliveries."""

from collections.abc import Sequence
from typing import Unpack

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.models import Delivery, Webhook
from ports_client.options import ListWebhookDeliveriesQuery, WebhookRequestOptions
from ports_client.shapes import Id, Page


class WebhookOperations:
    @operation
    def put_webhook(
        self,
        name: str,
        url: str,
        events: Sequence[str],
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        **options: Unpack[WebhookRequestOptions],
    ) -> Call[Webhook]:
        """Create or replace a webhook. A new one comes back with its secret, which is not shown again."""
        body = given(url=url, events=events, **options)
        # After a lost reply, a repeat would succeed without the secret that the first request made.
        call = Call("PUT", path("webhooks", name), as_(Webhook), body=body, repeatable="secret" in body)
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
        self, webhook: str, **filters: Unpack[ListWebhookDeliveriesQuery]
    ) -> Call[Page[Delivery]]:
        """Newest first."""
        return Call("GET", path("webhooks", webhook, "deliveries"), as_(Page[Delivery]), given(**filters))

    @operation
    def get_webhook_delivery(self, webhook: str, delivery_id: Id) -> Call[Delivery]:
        return Call("GET", path("webhooks", webhook, "deliveries", delivery_id), as_(Delivery))

    @operation
    def redeliver_webhook(self, webhook: str, delivery_id: Id) -> Call[Delivery]:
        """Send it again now, with the same id and body."""
        route = path("webhooks", webhook, "deliveries", delivery_id, "redeliver")
        return Call("POST", route, as_(Delivery), repeatable=True)
