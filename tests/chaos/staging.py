"""Makes up evidence for the checker's own tests: what the database, the API and the mock servers would each say."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace
from uuid import UUID, uuid4, uuid5

from tests.chaos.evidence import Evidence, ToolCall, Visit
from tests.support.model_server import Call, Message

WORKSPACE = uuid4()
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
CLOSED_AS = {"allow": "allowed", "deny": "denied", "resolve": "resolved"}


class Stage:
    """Each event takes a second, and each model call costs a dollar."""

    def __init__(self):
        workspace = {"id": WORKSPACE, "cap_usd": 20, "charged_usd": 0, "confirmed_usd": 0}
        self.evidence = Evidence([], [], {}, [workspace], {}, dearest_call_usd=1, wakings=[NOON])
        self._seconds = count(10)

    def now(self):
        return NOON + timedelta(seconds=next(self._seconds))

    def start(self, thread=None, *, shown=(), result="Done."):
        """`shown` is the runs whose calls its history holds, each with this result."""
        history = []
        for call in (call for run in shown for call in run.calls.values()):
            history += [Message("assistant", calls=(call,)), Message("tool", result, call_id=call.id)]
        return StagedRun(self, history, thread=thread)

    def fork(self, source):
        """From step 0."""
        return StagedRun(self, [], thread=source.visit.thread, source=source.visit)


class StagedRun:
    def __init__(self, stage, history, **fields):
        self._stage, self._turn, self.calls = stage, 0, {}
        self._messages = [*history, Message("user", "The task.")]
        run_id, now = str(uuid4()), stage.now()
        self.visit = Visit(run_id, WORKSPACE, [], run_id, [], task="The task.", asked_at=now, **fields)
        self.visit.run = {"createdAt": now.isoformat(), "steps": [], "effects": []}
        self.row = {"next_index": 0, "cost_usd": 0, "max_cost_usd": 4, "steps": [], "approvals": []}
        stage.evidence.visits.append(self.visit)
        stage.evidence.runs[run_id] = self.row

    def lose_model_call(self):
        self._request()
        self._step("retry", "worker_lost", "error")

    def ask(self, *tools_and_orders):
        """A reply with these calls. Returns their ids."""
        asked = {
            f"{self.row['next_index']}-{place}": Call(f"shop__{tool}", {"order": order}, str(uuid4()))
            for place, (tool, order) in enumerate(tools_and_orders)
        }
        self._request()
        calls = [{"callId": call_id, "name": call.name, "input": call.arguments} for call_id, call in asked.items()]
        self._step("model_call", "model", "ok", output={"toolCalls": calls})
        self._turn += 1
        self.calls |= asked
        return list(asked)

    def arrive(self, call_id, approval_id=None, answer="ok"):
        call, run_id = self.calls[call_id], self.visit.run_id
        tool, key = call.name.removeprefix("shop__"), str(uuid5(UUID(run_id), call_id))
        arrival = ToolCall(run_id, tool, call.arguments, key, approval_id or None, self._stage.now(), answer)
        self._stage.evidence.tool_calls.append(arrival)

    def record(self, call_id, effect):
        name, doubt = self.calls[call_id].name, effect == "unknown"
        self._step("mcp_call", name, "error" if doubt else "ok", call_id, {"outcomeUnknown": True} if doubt else {})
        self.visit.run["steps"][-1]["input"] = self.calls[call_id].arguments
        if name != "shop__lookup":
            self.visit.run["effects"].append({"callId": call_id, "status": effect})

    def make(self, call_id, approval_id=None):
        self.arrive(call_id, approval_id)
        self.record(call_id, "done")

    def decide(self, call_id, reason, decision):
        """Opens an approval and closes it. Returns its id."""
        approval = {"id": str(uuid4()), "reason": reason, "status": CLOSED_AS[decision]}
        repeats = {"status": "unknown"} if reason == "repeat" else None
        self.row["approvals"].append(approval | {"call_id": call_id})
        self.visit.approvals.append(
            approval | {"callId": call_id, "repeats": repeats, "createdAt": self._stage.now().isoformat()}
        )
        self.visit.decisions[approval["id"]] = decision
        self._step("approval", self.calls[call_id].name, "ok", call_id)
        return approval["id"]

    def end(self, status="succeeded"):
        if status == "succeeded":
            self.ask()
        visit, self.row["status"] = self.visit, status
        visit.run |= {"status": status, "finishedAt": self._stage.now().isoformat()}
        visit.closing_effects, visit.finished = deepcopy(visit.run["effects"]), True
        if any(effect["status"] == "unknown" for effect in visit.closing_effects):
            self._stage.evidence.listed_as_unknown.append(visit.run_id)
        return self

    def _request(self):
        self.visit.root.model_requests.append(SimpleNamespace(turn=self._turn, cost=1, messages=self._messages))
        self.row["cost_usd"] += 1
        self._stage.evidence.workspaces[0]["charged_usd"] += 1

    def _step(self, kind, name, status, call_id=None, output=None):
        now, index = self._stage.now(), self.row["next_index"]
        step = {"index": index, "kind": kind, "name": name, "status": status, "inherited": False}
        charge = {"cost_usd": int(kind in ("model_call", "retry")), "cost_estimated": kind == "retry"}
        self.row["steps"].append(step | charge | {"call_id": call_id, "created_at": now})
        self.visit.run["steps"].append(step | {"callId": call_id, "createdAt": now.isoformat(), "output": output})
        self.row["next_index"] += 1
        if kind in ("model_call", "mcp_call"):
            self.visit.event_ids.append(index)
