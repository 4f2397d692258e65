"""Takes an import as whole spans with their content, for readers on this machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from runspan._core.conventions.logs import logs_module
from runspan._core.privacy.policy import Privacy
from runspan._read.loading.recorders import ToTelemetry
from runspan._read.traces.saved import Provenance, SavedSpan, saved
from runspan._record.telemetry import Telemetry
from runspan._send.otlp.pipeline import Pipeline

# Nothing leaves the machine, so this only takes out credentials.
EVERYTHING = Privacy(
    content=True,
    tool_content=True,
    failed_tool_content=True,
    max_content_chars=2**20,
    conversation_id="raw",
)


class ToSpans(ToTelemetry):
    """A receiver that makes whole spans, with their content, and gives each to `keep`.

    `privacy` applies to coding agents' sessions. A trace already holds only what its writer let
    out.
    """

    def __init__(self, keep: Callable[[Iterable[SavedSpan]], object], privacy: Privacy) -> None:
        self._keep, self._is_finishing = keep, False
        self._telemetries = (
            self._telemetry("session", privacy),
            self._telemetry("tracer", replace(EVERYTHING, pii=privacy.pii)),
        )
        super().__init__(self._telemetries[0], replays_on=self._telemetries[1], on_spans=keep)

    def _telemetry(self, provenance: Provenance, privacy: Privacy) -> Telemetry:
        """A `Telemetry` for reading, which neither uses nor feeds the global providers."""
        pipeline = Pipeline("runspan", is_for_reading=True)
        pipeline.processors.append(_OnEnd(partial(self._ended, provenance)))
        return Telemetry._on(
            pipeline,
            meter_provider=NoOpMeterProvider(),
            logger_provider=logs_module("opentelemetry").NoOpLoggerProvider(),
            privacy=privacy,
            profile="default",
            threads=False,
        )

    def _ended(self, provenance: Provenance, span: ReadableSpan) -> None:
        copy = saved(span, provenance)
        copy.has_ended = not self._is_finishing
        self._keep((copy,))

    def finish(self) -> None:
        self._is_finishing = True
        super().finish()
        for telemetry in self._telemetries:
            telemetry.close()


class _OnEnd(SpanProcessor):
    """A span processor that calls a function with each ended span."""

    takes_light_spans = True

    def __init__(self, on_end: Callable[[ReadableSpan], None]) -> None:
        self._on_end = on_end

    def on_end(self, span: ReadableSpan) -> None:
        self._on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True
