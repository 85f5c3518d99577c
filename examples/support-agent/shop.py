"""The shop's side: plain functions that the agent can call. This process only makes requests, and opens no port."""

from dataclasses import dataclass

from pydantic import PositiveInt

from ports_client import Ports, ToolContext, ToolError


@dataclass
class Order:
    customer: str
    item: str
    status: str
    refundable_dollars: int


# This stands for your database. The functions are async, so they share one thread and need no lock.
ORDERS = {
    "1001": Order("customer-17", "Night light", "delivered 3 days ago", 20),
    "1002": Order("customer-17", "Floor lamp", "delivered 5 days ago", 200),
    "1003": Order("customer-17", "Desk lamp", "delivered yesterday", 150),
    "1004": Order("customer-42", "Wall lamp", "on its way", 75),
}


async def list_orders(context: ToolContext) -> dict[str, Order]:
    """The customer's orders, by number."""
    return {number: order for number, order in ORDERS.items() if order.customer == context.subject}


async def refund(order: str, amount: PositiveInt, context: ToolContext) -> dict[str, int]:
    """Pay an amount of an order, in whole dollars, back to the customer's card."""
    take_from(order, amount, context)
    print(f"Refunded ${amount} for order {order}", flush=True)
    return {"refunded": amount}


async def store_credit(order: str, context: ToolContext) -> dict[str, int]:
    """Give the customer all that is refundable of an order as store credit."""
    amount = own_order(order, context).refundable_dollars
    take_from(order, amount, context)
    print(f"Credited ${amount} for order {order}", flush=True)
    return {"credited": amount}


def take_from(number: str, amount: int, context: ToolContext) -> None:
    order = own_order(number, context)
    if not 0 < amount <= order.refundable_dollars:
        raise ToolError(f"${order.refundable_dollars} of order {number} is left to give back.")
    order.refundable_dollars -= amount


def own_order(number: str, context: ToolContext) -> Order:
    """The subject comes from the token, so no model can be talked into another customer's order."""
    order = ORDERS.get(number)
    if order is None or order.customer != context.subject:
        raise ToolError(f"This customer has no order {number}.")
    return order


if __name__ == "__main__":
    with Ports() as ports:
        ports.serve_tools("support", [list_orders, refund, store_credit])
