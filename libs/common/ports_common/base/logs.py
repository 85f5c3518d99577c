"""JSON logs on standard error, one object a line, tagged with the run and trace in hand."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from uuid import UUID

from opentelemetry import trace

from ports_common.base.text import clean_json, dump_json

current_run: ContextVar[UUID | None] = ContextVar("current_run", default=None)

# At INFO and below these libraries log URLs, headers and prompts, any of which may hold a secret.
_TALKATIVE = ("httpx", "httpx2", "httpcore", "httpcore2", "LiteLLM", "mcp", "openai", "grpc", "uvicorn", "aiohttp")


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if run_id := current_run.get():
            line["runId"] = str(run_id)
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line["traceId"] = trace.format_trace_id(span.trace_id)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return dump_json(clean_json(line))


def configure_logs(service: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(logging.WARNING)
