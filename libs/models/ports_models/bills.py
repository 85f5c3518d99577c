"""What a call costs when its provider has not said: as little as is sure to cover the bill."""

import time
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ports_models.calls import Usage
from ports_models.prices import Prices

# For what the provider had written, or went on to write, when a stream was cut.
CUT_MARGIN_TOKENS = 256
# Before a reply's first word the model may think out of sight, and after its last a tool's arguments may be held back.
UNSEEN_TOKENS_PER_SECOND = 500


@dataclass
class Progress:
    """How far a call has come. Its driver keeps this up to date, so it is there even after a cancel."""

    sent_at: float | None = None
    # These three are only of a reply that is streamed.
    streamed_bytes: int = 0
    first_word_at: float | None = None
    last_word_at: float = 0
    # Of a reply that came to an end, although not to a good one.
    usage: Usage | None = None

    def note_sent(self) -> None:
        self.sent_at = self.sent_at or time.monotonic()

    def note_streamed(self, byte_count: int, *, thinking: bool) -> None:
        self.streamed_bytes += byte_count
        if byte_count and not thinking:
            self.last_word_at = time.monotonic()
            self.first_word_at = self.first_word_at or self.last_word_at

    def output_bound(self) -> int | None:
        """The most tokens that a stream which is cut now can be billed for. None if nothing has arrived to go by."""
        if self.sent_at is None or not self.streamed_bytes:
            return None
        speaking_seconds = self.last_word_at - self.first_word_at if self.first_word_at else 0
        unseen_seconds = time.monotonic() - self.sent_at - speaking_seconds
        # No token is shorter than a byte.
        return self.streamed_bytes + round(unseen_seconds * UNSEEN_TOKENS_PER_SECOND) + CUT_MARGIN_TOKENS


class Bill(NamedTuple):
    """Under the names that a step has for them."""

    tokens_in: int = 0
    tokens_out: int = 0
    cost_usd: Decimal = Decimal(0)
    cost_estimated: bool = False


@dataclass(frozen=True)
class WorstCase:
    prices: Prices
    input_tokens: int
    output_tokens: int

    def bill(self, usage: Usage | None = None, output_bound: int | None = None) -> Bill:
        """The provider's own count if there is one, and otherwise the worst that is still possible."""
        if usage:
            return Bill(usage.input_tokens, usage.output_tokens, self.prices.cost(usage))
        output = min(output_bound or self.output_tokens, self.output_tokens)
        usd = self.input_tokens * self.prices.worst_input_usd + output * self.prices.worst_output_usd
        return Bill(self.input_tokens, output, usd, cost_estimated=True)

    def bill_so_far(self, progress: Progress, *, maybe_billed: bool = True) -> Bill:
        """For a call that failed or was cut."""
        if progress.sent_at is None or not (maybe_billed or progress.streamed_bytes):
            return Bill()
        return self.bill(progress.usage, progress.output_bound())
