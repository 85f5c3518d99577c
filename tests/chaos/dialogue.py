"""The model's side of a thread in which any message may become a run's task, or be read by a run under way."""

import asyncio
import re

from tests.chaos.answerer import words
from tests.support.model_server import Reply, Script

# Earlier turns are shown without their context, so the first message that has one is the task of the run that asks.
CONTEXT = {"page": "orders"}
_MESSAGE = re.compile(r"message-[0-9a-f]{12}")


class Dialogue:
    """The model server would go by the latest message. This gives each request to the script of its run's task."""

    def __init__(self, model):
        self._marker = model.script(self._reply, task="Go on.").task
        self._scripts = {}
        self._last_replies = []

    def script(self, *turns):
        name = words("message")
        self._scripts[name] = Script(f"{self._marker} {name}", turns)
        return self._scripts[name]

    def script_of(self, task):
        """A run that was started for several messages follows the script of the first."""
        return self._scripts[_MESSAGE.search(task).group()]

    def next_last_reply(self):
        """A future for the seconds that the model will take over the next reply which would end a run."""
        self._last_replies.append(asyncio.get_running_loop().create_future())
        return self._last_replies[-1]

    def _reply(self, request):
        start = next(place for place, message in enumerate(request.messages) if "[Context" in message.briefing)
        request.turn = sum(message.role == "assistant" for message in request.messages[start:])
        entry = self.script_of(request.messages[start].text).take(request)
        reply = entry(request) if callable(entry) else entry
        if isinstance(reply, Reply) and (not reply.calls or request.tool_choice == "none"):
            while self._last_replies:
                self._last_replies.pop().set_result(reply.delay_seconds)
        return reply
