"""Publishes the handbook and the agent. What has not changed makes no new revision or version."""

from pathlib import Path

from shop import list_orders, refund, store_credit

from ports_client import Ports, caller_tool

PROMPT = """\
You help the customers of a lamp shop. Be brief.
Search the handbook before you state a policy or give money back, and cite it.
Look the orders up before you speak about one. If you are not told which is meant, use ask_user, with them as choices.
Refund an order only if the customer asks and the handbook allows it. Give store credit instead if they prefer that.
If a refund is denied, say so.
"""

CONFIG = {
    "systemPrompt": PROMPT,
    "tools": ["kb_search", "ask_user"],
    "kbScope": {"pathPrefixes": ["handbook/"]},
    "callerTools": [caller_tool(list_orders, effect="read_only"), caller_tool(refund), caller_tool(store_credit)],
    "approvalRules": [
        {"tool": "refund", "when": "input.amount > 100"},
        # Or a large refund could pass as several small ones.
        {"tool": "refund", "oncePer": "input.order"},
    ],
    # A key that only starts runs cannot approve their refunds.
    "approverScope": "approvals:decide",
    "budgets": {"maxSteps": 12, "maxCostUsd": 0.5},
}

if __name__ == "__main__":
    with Ports() as ports:
        for page in sorted(Path(__file__).with_name("handbook").glob("*.md")):
            ports.add_document(f"handbook/{page.name}", page.read_text())
        agent = ports.put_agent("support", CONFIG, name="Support")
    print(f"The agent support is at version {agent.version}.")
