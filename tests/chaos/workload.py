"""Sets up the workspaces, and plans what each customer will do in them."""

import asyncio
import random
from decimal import Decimal
from functools import partial

from tests.chaos.customer import Customer, Forks, Turn, Workspace
from tests.chaos.replies import new_call, new_script
from tests.chaos.shop import Shop
from tests.support.model_server import Reply
from tests.support.runs import Api, ok

BUDGET_USD = 0.1
# One customer in this many goes to the workspace whose money runs out, and asks for one run.
THRIFTY_SHARE = 8
# The other customers: one run, a run and its forks, the turns of a thread, or a thread with forks in it.
HABITS = {(): 12, ("fork",): 3, ("turn",): 4, ("turn", "fork"): 1}
# Customers who read their runs back at once.
READERS = 16


class Workload:
    def __init__(self, cluster, model, tool_server):
        self._cluster, self._model, self._tool_server = cluster, model, tool_server
        self._workspaces = []
        self.shop = Shop(tool_server)
        self.customers, self.complaints = [], []

    async def prepare(self, run_count, chance):
        """Returns a function for each customer. Between them they ask for `run_count` runs."""
        # There are half as many customers as runs, and a run costs about 2.5 cents, so this is spent before the end.
        thrifty = {"monthly_spend_usd": Decimal(run_count) / 2 / THRIFTY_SHARE / 60}
        for caps in (thrifty, {"max_active_runs": 15}, {}, {}):
            self._workspaces.append(await self._open_workspace(caps))
        errands = []
        while run_count:
            number, own_chance = len(self.customers), random.Random(chance.random())
            workspace = own_chance.choice(self._workspaces[1:]) if number % THRIFTY_SHARE else self._workspaces[0]
            habit = own_chance.choices(list(HABITS), HABITS.values())[0] if number % THRIFTY_SHARE else ()
            moves = self._plan(own_chance, habit, f"thread-{number}" if "turn" in habit else None, run_count)
            run_count -= sum(move.runs for move in moves)
            self.customers.append(Customer(f"customer-{number}", workspace, self.shop, own_chance, self.complaints))
            errands.append(partial(self.customers[-1].run_errand, moves))
        return errands

    async def _open_workspace(self, caps):
        tenant = await self._cluster.tenant(**caps)
        api = Api(tenant.http)
        ok(await api.http.put("/mcp-servers/shop", json=self._tool_server.registration()))
        await api.agent(tools=["shop__*"], requireApproval=["shop__wire"], budgets={"maxCostUsd": BUDGET_USD})
        await api.document("refunds.md", "Refunds take a week.")
        gateways = [self._cluster.client(tenant.key, gateway=number) for number in (0, 1)]
        return Workspace(
            tenant.id, gateways, self._model.script(Reply("A week [1].", delay_seconds=0.5), task="Refunds?")
        )

    def _plan(self, chance, habit, thread, most_runs):
        refund = thread and new_call(chance, chance.choice(("refund", "refund", "wire", "upsert")))

        def turn():
            wanted = refund if chance.random() < 0.7 else None
            return Turn(new_script(self._model, chance, wanted=wanted, forked="fork" in habit), thread)

        moves = [turn()]
        for _ in range(chance.randint(1, 3) if habit else 0):
            move = turn() if chance.choice(habit) == "turn" else Forks(chance.choice((1, 1, 3)))
            if sum(planned.runs for planned in moves) + move.runs <= most_runs:
                moves.append(move)
        return moves

    @property
    def visits(self):
        return [visit for customer in self.customers for visit in customer.visits]

    def query_bills(self):
        return {workspace.id: workspace.question.bill for workspace in self._workspaces}

    async def audit(self):
        """Reads every run and approval over the API, and returns the ids that it lists as having an unknown outcome."""
        for first in range(0, len(self.customers), READERS):
            await asyncio.gather(*(customer.read_back() for customer in self.customers[first : first + READERS]))
        auditors = [Customer("auditor", one, self.shop, random.Random(0), self.complaints) for one in self._workspaces]
        listings = await asyncio.gather(*(auditor.list_all("/runs", effect="unknown") for auditor in auditors))
        return [run["id"] for listing in listings for run in listing]
