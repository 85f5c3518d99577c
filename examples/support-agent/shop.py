"""The shop's MCP server: an order lookup, and a refund that is safe to repeat.

The model chooses only the order. Who is asking, who approved and the idempotency key come from Ports.
"""

import hmac
import os
import sys
from typing import Any

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import AnyHttpUrl, BaseModel

TOKEN = os.environ.get("SHOP_TOKEN") or sys.exit("Set SHOP_TOKEN to the secret that Ports will send.")
PORT = int(os.environ.get("SHOP_PORT", "8765"))


class Order(BaseModel):
    id: int
    customer: str
    item: str
    cents: int
    status: str


class Refund(BaseModel):
    order_id: int
    cents: int
    approved_by: str


# These stand for your database. There, make the key unique and store it in the transaction that pays.
orders = {
    1001: Order(id=1001, customer="customer-17", item="Desk lamp", cents=4900, status="delivered 3 days ago"),
    1002: Order(id=1002, customer="customer-17", item="Floor lamp", cents=12900, status="on its way"),
    1003: Order(id=1003, customer="customer-42", item="Wall lamp", cents=7500, status="delivered 9 days ago"),
}
refunds_by_key: dict[str, Refund] = {}


class SharedToken:
    """Lets in only Ports. Anyone else who reached this server could claim any customer and any approval."""

    async def verify_token(self, token: str) -> AccessToken | None:
        if hmac.compare_digest(token.encode(), TOKEN.encode()):
            return AccessToken(token=token, client_id="ports", scopes=[])
        return None


server = MCPServer(
    "shop",
    log_level="WARNING",
    token_verifier=SharedToken(),
    auth=AuthSettings(issuer_url=AnyHttpUrl(f"http://127.0.0.1:{PORT}"), resource_server_url=None),
)


@server.tool()
async def get_order(order_id: int, context: Context) -> Order:
    """Look up one of the customer's orders."""
    return own_order(order_id, context)


@server.tool()
async def refund(order_id: int, context: Context) -> Refund:
    """Refund one of the customer's orders in full."""
    call = from_ports(context)
    if earlier := refunds_by_key.get(call["idempotencyKey"]):
        return earlier  # Ports lost the reply, and is asking again.
    if not (approval := call["approval"]):
        raise ToolError("A refund needs approval.")
    order = own_order(order_id, context)
    if order.status == "refunded":
        raise ToolError(f"Order {order_id} has been refunded already.")

    order.status = "refunded"
    paid = Refund(order_id=order_id, cents=order.cents, approved_by=approval["actor"] or approval["decidedBy"])
    refunds_by_key[call["idempotencyKey"]] = paid
    print(f"Paid back {paid.cents} cents for order {order_id}, approved by {paid.approved_by}", flush=True)
    return paid


def own_order(order_id: int, context: Context) -> Order:
    order = orders.get(order_id)
    if order is None or order.customer != from_ports(context)["subject"]:
        raise ToolError(f"This customer has no order {order_id}.")
    return order


def from_ports(context: Context) -> Any:
    meta: Any = context.request_context.meta
    return meta["ports/context"]


if __name__ == "__main__":
    print(f"The shop is at http://127.0.0.1:{PORT}/mcp", flush=True)
    server.run("streamable-http", port=PORT, stateless_http=True, json_response=True)
