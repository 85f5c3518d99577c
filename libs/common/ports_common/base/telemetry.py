"""Traces and metrics over OTLP when the standard variables name a collector, and metrics for Prometheus."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib.metadata import version

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span as RecordingSpan
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

meter = metrics.get_meter("ports")


class Tally:
    """A sum that is kept here and read when metrics are collected, which costs far less than the SDK's counters."""

    def __init__(self, name: str, description: str, *, may_fall: bool = False) -> None:
        self._sums: dict[tuple[tuple[str, str], ...], float] = {}
        if may_fall:
            meter.create_observable_up_down_counter(name, [self._observe], description=description)
        else:
            meter.create_observable_counter(name, [self._observe], description=description)

    def add(self, amount: float, attributes: Mapping[str, str] | None = None) -> None:
        series = tuple(attributes.items()) if attributes else ()
        self._sums[series] = self._sums.get(series, 0) + amount

    def _observe(self, _: object) -> list[metrics.Observation]:
        # A copy, because an exporter calls this from a thread of its own.
        return [metrics.Observation(total, dict(series)) for series, total in self._sums.copy().items()]


REFUSALS = Tally("ports.refusals", "Requests refused, by code.")
RUNS_ENDED = Tally("ports.runs.ended", "Runs that ended, by status.")
OPEN_STREAMS = Tally("ports.open_streams", "Streams open on this replica.", may_fall=True)

TRACEPARENT = "traceparent"
_tracer = trace.get_tracer("ports")
_propagator = TraceContextTextMapPropagator()
# Whether this process sends its spans anywhere. If not, a span would only pass on a context that it was given.
_tracing = False
_NO_SPAN = nullcontext(trace.INVALID_SPAN)


def count_tasks(loop: asyncio.AbstractEventLoop) -> None:
    meter.create_observable_gauge(
        "ports.asyncio_tasks",
        [lambda _: [metrics.Observation(len(asyncio.all_tasks(loop)))]],
        description="Tasks on this process's event loop.",
    )


@contextmanager
def export_telemetry(service: str) -> Iterator[None]:
    """What is still buffered is sent when the block ends."""
    global _tracing
    name = os.environ.get("OTEL_SERVICE_NAME") or f"ports-{service}"
    resource = Resource.create({"service.name": name, "service.version": version("ports")})
    readers: list[MetricReader] = [PrometheusMetricReader()]
    with ExitStack() as stack:
        if _has_collector("METRICS"):
            from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
        meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        metrics.set_meter_provider(meters)
        stack.callback(meters.shutdown)
        if _tracing := _has_collector("TRACES"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
            tracers.add_span_processor(_HideUrls())
            tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(tracers)
            stack.callback(tracers.shutdown)
        yield


class _HideUrls(SpanProcessor):
    """A path or a query can hold a subject or a search. The route says enough."""

    def on_start(self, span: RecordingSpan, parent_context: Context | None = None) -> None:
        span.set_attributes({name: "REDACTED" for name in ("url.path", "url.query") if name in (span.attributes or ())})


def _has_collector(signal: str) -> bool:
    named = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
    return bool(named) and os.environ.get(f"OTEL_{signal}_EXPORTER") != "none"


def span(
    name: str, kind: SpanKind, attributes: Mapping[str, str | int], parent: str | None = None
) -> AbstractContextManager[Span]:
    """A child of `parent`, which is a W3C traceparent, or else of the current span.

    Exceptions are not recorded on it, because their messages can hold a tenant's text.
    """
    if not parent and not _tracing:
        return _NO_SPAN
    context = _propagator.extract({TRACEPARENT: parent}) if parent else None
    return _tracer.start_as_current_span(
        name, context, kind, attributes, record_exception=False, set_status_on_exception=False
    )


def current_traceparent() -> str | None:
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get(TRACEPARENT)
