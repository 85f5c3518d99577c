"""A slot's model, ready to call."""

import asyncio
import dataclasses
import logging
from dataclasses import dataclass
from typing import Protocol

from ports_models.bills import Progress
from ports_models.calls import ModelFailure, ModelReply, ModelRequest, TextListener
from ports_models.media import NO_MEDIA, Media
from ports_models.pacer import Pacer
from ports_models.prices import Prices

log = logging.getLogger(__name__)


class Driver(Protocol):
    min_output_tokens: int

    async def complete(self, request: ModelRequest, on_text: TextListener | None, progress: Progress) -> ModelReply:
        """Make one attempt. Raises ModelFailure."""


@dataclass(frozen=True)
class Model:
    slot: str
    name: str
    prices: Prices
    context_tokens: int
    max_output_tokens: int
    # The least `max_tokens` that the provider accepts.
    min_output_tokens: int
    fallbacks: tuple[str, ...]
    timeout_seconds: float
    driver: Driver
    pacer: Pacer
    media: Media = NO_MEDIA

    async def complete(
        self, request: ModelRequest, on_text: TextListener | None = None, progress: Progress | None = None
    ) -> ModelReply:
        """Make one attempt within the slot's deadline, streamed if `on_text` is given. Raises only ModelFailure."""
        if request.max_tokens < self.min_output_tokens:
            # Sent as it is, the limit might be raised on the way, and the call would cost more than was set aside.
            message = f"{self.name} needs room for at least {self.min_output_tokens} output tokens."
            raise ModelFailure("rejected", message, maybe_billed=False)
        if request.max_tokens > self.max_output_tokens:
            request = dataclasses.replace(request, max_tokens=self.max_output_tokens)
        progress = progress or Progress()
        try:
            async with asyncio.timeout(self.timeout_seconds):
                return await self.driver.complete(request, on_text, progress)
        except TimeoutError:
            message = f"{self.name} did not finish within {self.timeout_seconds:g} s."
            raise ModelFailure("timeout", message, maybe_billed=True) from None
        except ModelFailure:
            raise
        except Exception as error:
            # A fault in a driver fails this call, and the caller still gets to record and charge it.
            log.exception("The driver of model slot %s failed", self.slot)
            message = f"The call to {self.name} failed inside Ports ({type(error).__name__})."
            raise ModelFailure("rejected", message, maybe_billed=True) from None
