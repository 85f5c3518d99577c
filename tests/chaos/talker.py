"""A customer who goes on talking while the thread's runs are under way."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.chaos.customer import Customer, Forks
from tests.chaos.dialogue import CONTEXT, Dialogue
from tests.chaos.evidence import Message
from tests.support.model_server import Script

MOMENTS = {"at once": 1, "any time": 2, "at a wait": 2, "in the last reply": 3, "at the end": 4}
# Around the model's last reply. A message and an ending each take about this long to reach Postgres.
END_SPREAD_SECONDS = 0.06


@dataclass(frozen=True)
class Remark:
    # What the model does if this becomes a run's task.
    script: Script
    on_busy: str
    moment: str


@dataclass(frozen=True)
class Chat:
    agent: str
    thread: str
    dialogue: Dialogue
    remarks: list[Remark]
    forks: int

    @property
    def runs(self):
        """At least: a steering message may start one too."""
        return 1 + sum(remark.on_busy != "steer" for remark in self.remarks[1:]) + self.forks


class Talker(Customer):
    async def run_errand(self, chat):
        self._chat, self._tasks = chat, []
        async with asyncio.TaskGroup() as self._group:
            for place, remark in enumerate(chat.remarks):
                at_the_end = await self._aim(remark.moment) if place else False
                self._a_run_waits = asyncio.get_running_loop().create_future()
                self._begin(self._say(remark, at_the_end))
        await super().run_errand([Forks(chat.forks)] if chat.forks else [])

    async def _aim(self, moment):
        """Returns whether a run is just ending."""
        if moment == "any time":
            await asyncio.sleep(self._chance.uniform(0, 1.5))
        elif moment == "at a wait":
            await self._unless_all_is_done(self._a_run_waits)
        elif moment != "at once" and await self._unless_all_is_done(last := self._chat.dialogue.next_last_reply()):
            if moment == "at the end":
                await asyncio.sleep(last.result() + self._chance.uniform(-END_SPREAD_SECONDS, END_SPREAD_SECONDS))
            return True
        return False

    async def _unless_all_is_done(self, moment):
        """Returns whether the moment came. It may not, as when the run is cancelled."""
        while not moment.done() and (busy := [task for task in self._tasks if not task.done()]):
            await asyncio.wait([moment, *busy], return_when=asyncio.FIRST_COMPLETED)
        return moment.done()

    def _begin(self, work):
        self._tasks.append(self._group.create_task(work))

    async def _say(self, remark, at_the_end):
        chat, text, asked_at = self._chat, remark.script.task, datetime.now(UTC)
        message = Message(chat.thread, text, remark.on_busy, at_the_end)
        self.messages.append(message)
        body = {"input": text, "threadId": chat.thread, "onBusy": remark.on_busy, "context": CONTEXT}

        async def send():
            path, headers = f"/agents/{chat.agent}/runs", {"Idempotency-Key": text}
            if (response := await self._caller.send("POST", path, json=body, headers=headers)).is_success:
                run = response.json()
                message.acknowledged_at = message.acknowledged_at or datetime.now(UTC)
                if run["input"] == text and run["id"] not in message.run_ids:
                    self._begin(self._visit(run, asked_at))
                message.run_ids.append(run["id"])

        await self._caller.once_or_more(send)

    async def _visit(self, run, asked_at):
        requests = self._chat.dialogue.script_of(run["input"]).requests
        visit = self._new_visit(requests, run_id=run["id"], thread=self._chat.thread, task=run["input"])
        visit.asked_at = asked_at
        await self._see_through(visit, self._let_a_message_in)
        visit.finished = True
        if next_id := (await self._read(visit.run_id))["continuedIn"]:
            continued = await self._read(next_id)
            await self._visit(continued, datetime.fromisoformat(continued["createdAt"]))

    def _let_a_message_in(self):
        if not self._a_run_waits.done():
            self._a_run_waits.set_result(None)
        return self._group.create_task(asyncio.sleep(self._chance.uniform(0, 0.3)))

    async def _read(self, run_id):
        return (await self._caller.send("GET", f"/runs/{run_id}", params={"steps": False})).json()
