"""The conversation so far, and how large it is. It only grows, until a compaction starts a fresh one."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from ports_common.base.text import dump_json
from ports_common.runs.conversation import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from ports_common.runs.steps import Reply
from ports_models.bounds import BYTES_PER_TOKEN, REQUEST_MARGIN_TOKENS, message_bound
from ports_worker.loop import history
from ports_worker.loop.attachments import NO_FILES, Attachments
from ports_worker.loop.history import Turn
from ports_worker.loop.prompt import Prompt


class Size(NamedTuple):
    """Input tokens: a bound for budgets, and an estimate for the context window."""

    bound: int
    estimate: int

    def plus(self, byte_count: int, messages: Iterable[Message] = ()) -> "Size":
        """`messages` are among those bytes. Their files are likely to count for far less than their bound."""
        files = [file for message in messages for file in message.attachments]
        estimate = (byte_count - sum(file.token_bound for file in files)) // BYTES_PER_TOKEN
        return Size(self.bound + byte_count, self.estimate + estimate + sum(file.token_estimate for file in files))


class _History(NamedTuple):
    messages: list[Message]
    size: int
    # Of the prompt and these messages, which together are what a reply's signed thinking is bound to.
    hash: str


class Transcript:
    def __init__(self, task: UserMessage, earlier: Sequence[Turn] = (), attachments: Attachments = NO_FILES) -> None:
        self._earlier, self._attachments = earlier, attachments
        self._histories: dict[str, _History] = {}
        self._messages: list[Message] = []
        self._bytes = 0
        # The provider's own count at the last reply that had one, plus what has been added since.
        self._measured: Size | None = None
        # What the replies were written under. It changes only in a fork, or when an earlier turn is erased.
        self._prompt_hash: str | None = None
        self._after_reply = 0
        self.add(task)

    def add_result(self, result: ToolMessage, after_results: int) -> None:
        """Results follow their reply in call order, whatever the order in which they came."""
        self.add(result, self._after_reply + after_results)

    def add(self, message: Message, place: int | None = None) -> int:
        size = message_bound(message)
        self._messages.insert(len(self._messages) if place is None else place, message)
        self._bytes += size
        self._measured = self._measured and self._measured.plus(size, [message])
        return size

    def add_reply(self, reply: Reply) -> None:
        if self._prompt_hash not in (None, reply.prompt_hash):
            self._messages, self._measured = _without_opaque(self._messages), None
            self._bytes = sum(map(message_bound, self._messages))
        self._prompt_hash = reply.prompt_hash
        size = self.add(reply.message)
        self._after_reply = len(self._messages)
        if reply.usage:
            counted = reply.usage.input_tokens + reply.usage.output_tokens
            # Sent back, thinking costs what it cost to write, and the rest no more than its bytes.
            self._measured = Size(counted + size + REQUEST_MARGIN_TOKENS, counted)

    def messages(self, prompt: Prompt) -> list[Message]:
        return [*self._history(prompt).messages, *self._own_messages(prompt)]

    def size(self, prompt: Prompt) -> Size:
        if self._measured and self._written_under(prompt):
            return self._measured
        size = self._bytes if self._written_under(prompt) else sum(map(message_bound, self._own_messages(prompt)))
        return Size(0, 0).plus(prompt.token_bound + self._history(prompt).size + size, self.messages(prompt))

    def prompt_hash(self, prompt: Prompt) -> str:
        """Identifies all that comes before the task, for the record of the next reply."""
        return self._history(prompt).hash

    def _history(self, prompt: Prompt) -> _History:
        if prompt.hash not in self._histories:
            messages = history.as_messages(self._earlier, prompt, self._attachments)
            digest = hashlib.sha256(dump_json([message.stored for message in messages]).encode()).hexdigest()[:16]
            whole = f"{prompt.hash}-{digest}" if messages and prompt.history_room else prompt.hash
            self._histories[prompt.hash] = _History(messages, sum(map(message_bound, messages)), whole)
        return self._histories[prompt.hash]

    def _own_messages(self, prompt: Prompt) -> list[Message]:
        return self._messages if self._written_under(prompt) else _without_opaque(self._messages)

    def _written_under(self, prompt: Prompt) -> bool:
        return self._prompt_hash in (None, self.prompt_hash(prompt))


def _without_opaque(messages: Sequence[Message]) -> list[Message]:
    """Signatures hold only for the prompt that they were made under, and some hide inside call ids."""
    # Nine letters and digits: the only form of id that every provider accepts.
    fresh_ids = (f"f{number:08}" for number in count())
    ids: dict[str, str] = {}
    plain: list[Message] = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            ids = {call.id: next(fresh_ids) for call in message.calls} or ids
            parts = (p if isinstance(p, str) else ToolCall(ids[p.id], p.name, p.arguments) for p in message.parts)
            message = AssistantMessage(tuple(parts))
        elif isinstance(message, ToolMessage):
            message = ToolMessage(message.parts, ids[message.call_id])
        plain.append(message)
    return plain
