"""Answers waits as careless clients do: twice, or in a race with another answer. Each request goes on record."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

from tests.chaos.evidence import Answer

RACING_SHARE = 0.2
# Of calls that are turned down before anything has taken effect.
DECLINED_SHARE = 0.05


def words(kind):
    """Words that occur nowhere else, so that the checker can count where they went."""
    return f"{kind}-{uuid4().hex[:12]}"


class Answerer:
    def __init__(self, caller, shop, answers):
        self._caller, self._chance, self._shop, self._answers = caller, caller.chance, shop, answers

    async def carry_out(self, wait, context):
        """A call whose time is up is left alone, since a person may already have had it made again."""
        if datetime.fromisoformat(wait["expiresAt"]) <= datetime.now(UTC):
            return
        if self._chance.random() < DECLINED_SHARE:
            await self._race(wait, lambda: {"error": words("declined")})
            return
        outcome = await self._shop.carry_out(wait["toolName"], wait["input"], context)
        if outcome == "ok":
            await self.answer(wait)
        elif outcome == "error":
            await self._race(wait, lambda: {"error": words("trouble"), "outcomeUnknown": True})

    async def answer(self, wait):
        await self._race(wait, lambda: {"output": words("answer")})

    async def _race(self, wait, new_body):
        bodies = [new_body() for _ in range(1 + (self._chance.random() < RACING_SHARE))]
        await asyncio.gather(*(self._caller.once_or_more(partial(self._send, wait, body)) for body in bodies))

    async def _send(self, wait, body):
        self._answers.append(answer := Answer(wait["id"], body))
        response = await self._caller.send("POST", f"/runs/{wait['runId']}/waits/{wait['id']}", 409, json=body)
        answer.acknowledged = response.is_success
