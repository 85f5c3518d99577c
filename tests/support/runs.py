"""The run API in a few words, for tests that are about something else.

For example:

    api = Api(tenant.http)
    await api.agent(requireApproval=["kb_search"])      # the slug is `helper` unless given
    run = await api.run(script)                         # starts it, and waits until it ends or suspends
    run = await api.approve(run, "allow")               # decides its gate, and waits again
"""

import json
from contextlib import asynccontextmanager

WAIT_SECONDS = 60
AT_REST = ("suspended", "succeeded", "budget_exceeded", "failed", "cancelled", "interrupted")


def ok(response, status=None):
    """The JSON of a response that must have succeeded."""
    assert response.status_code == status if status else response.is_success, (response.status_code, response.text)
    return response.json() if response.content else None


def refused(response, status, code):
    """The `detail` of a response that must be this problem."""
    assert response.headers.get("content-type") == "application/problem+json", (response.status_code, response.text)
    problem = response.json()
    assert (response.status_code, problem["status"], problem["code"]) == (status, status, code), problem
    return problem["detail"]


def kinds(run):
    return [step["kind"] for step in run["steps"]]


def steps_of(run, *wanted):
    return [step for step in run["steps"] if step["kind"] in wanted]


def effects(run_or_frame):
    return [effect["status"] for effect in run_or_frame["effects"]]


def waits_for(run):
    """The reason of the run's pending approval, and the run and status of the call that it would repeat."""
    gate = run["pendingApproval"]
    return gate["reason"], gate["repeats"] and (gate["repeats"]["runId"], gate["repeats"]["status"])


async def end_user(backend, stack, subject, agents=("helper",), **fields):
    token = ok(await backend.http.post("/tokens", json={"subject": subject, "agents": agents, **fields}), 201)
    assert token["token"].startswith("eli_et_")
    return Api(stack.client(token["token"]))


async def read_frames(response):
    """Each frame of an event stream, with its event id as `_id` if it has one."""
    frame, event_id = None, None
    async for line in response.aiter_lines():
        if line.startswith("data:"):
            frame = json.loads(line[5:])
        elif line.startswith("id:"):
            event_id = int(line[3:])
        elif not line and frame:
            yield frame if event_id is None else {**frame, "_id": event_id}
            frame, event_id = None, None


class Api:
    def __init__(self, http):
        self.http = http

    async def agent(self, slug="helper", *, details=None, **config):
        body = {"config": {"systemPrompt": "Help.", **config}, **(details or {})}
        return ok(await self.http.put(f"/agents/{slug}", json=body))

    async def document(self, path, text, **fields):
        return ok(await self.http.post("/documents", json={"path": path, "text": text, **fields}))

    async def post(self, script, slug="helper", *, headers=None, **body):
        """`script` is a model server's script, or the task itself."""
        body = {"input": getattr(script, "task", script), **body}
        return await self.http.post(f"/agents/{slug}/runs", json=body, headers=headers)

    async def start(self, script, slug="helper", **body):
        return ok(await self.post(script, slug, **body), 202)

    async def get(self, run, **params):
        return ok(await self.http.get(f"/runs/{run['id']}", params=params))

    async def wait(self, run, **params):
        run = await self.get(run, wait=WAIT_SECONDS, **params)
        assert run["status"] in AT_REST, run
        return run

    async def run(self, script, slug="helper", **body):
        return await self.wait(await self.start(script, slug, **body))

    async def decide(self, run, decision, **fields):
        body = {"approvalId": run["pendingApproval"]["id"], "decision": decision, **fields}
        return await self.http.post(f"/runs/{run['id']}/approve", json=body)

    async def approve(self, run, decision="allow", **fields):
        return await self.wait(ok(await self.decide(run, decision, **fields)))

    async def answer(self, wait, output=None, **fields):
        body = fields if "error" in fields else {"output": output}
        return await self.http.post(f"/runs/{wait['runId']}/waits/{wait['id']}", json=body)

    async def claim(self, slug="helper", **fields):
        """The served calls that are there, once there is one."""
        return ok(await self.http.post("/waits/claim", json={"agent": slug, "waitSeconds": 30, **fields}))["items"]

    async def upload(self, name, data, **fields):
        return ok(await self.http.post("/files", files={"file": (name, data)}, data=fields), 201)

    async def cancel(self, run):
        return ok(await self.http.post(f"/runs/{run['id']}/cancel"))

    async def usage(self):
        return ok(await self.http.get("/usage"))

    @asynccontextmanager
    async def stream(self, run, headers=None, **params):
        async with self.http.stream("GET", f"/runs/{run['id']}/stream", params=params, headers=headers) as response:
            assert response.status_code == 200, await response.aread()
            frames = read_frames(response)
            try:
                yield frames
            finally:
                await frames.aclose()

    async def frames(self, run, headers=None, **params):
        async with self.stream(run, headers, **params) as frames:
            return [frame async for frame in frames]
