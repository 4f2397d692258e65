"""Takes an import as whole spans with their content, for readers on this machine."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from runspan.export import id_generator
from runspan.importers.recorders import ToTelemetry
from runspan.otel.logs import logs_module
from runspan.privacy.policy import Privacy
from runspan.privacy.sharing import SharedPolicy, share
from runspan.telemetry import Telemetry
from runspan.traces.saved import SavedSpan, Witness, saved

# Nothing leaves the machine, so this only takes out credentials.
EVERYTHING = Privacy(
    content=True,
    tool_content=True,
    failed_tool_content=True,
    max_content_chars=2**20,
    conversation_id="raw",
)

_NO_LIMITS = ("attributes", "events", "links", "attribute_length", "span_attribute_length")


class ToSpans(ToTelemetry):
    """`privacy` is for coding agents' sessions. A trace holds only what its writer let out."""

    def __init__(self, keep: Callable[[Iterable[SavedSpan]], object], privacy: Privacy) -> None:
        self._keep, self._is_finishing = keep, False
        self._telemetries = (
            self._telemetry("session", privacy),
            self._telemetry("tracer", replace(EVERYTHING, pii=privacy.pii)),
        )
        super().__init__(self._telemetries[0], replays_on=self._telemetries[1], on_spans=keep)

    def _telemetry(self, witness: Witness, privacy: Privacy) -> Telemetry:
        """It takes nothing from the application's global providers, and gives nothing to them."""
        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=Resource({"service.name": "runspan"}),
            shutdown_on_exit=False,
            id_generator=id_generator(),
            span_limits=SpanLimits(**{f"max_{name}": SpanLimits.UNSET for name in _NO_LIMITS}),
        )
        provider._disabled = (
            False  # OTEL_SDK_DISABLED is about tracing, and has no public override.
        )
        provider.add_span_processor(_OnEnd(partial(self._ended, witness)))
        share(provider, SharedPolicy(None))
        return Telemetry(
            provider,
            meter_provider=NoOpMeterProvider(),
            logger_provider=logs_module("opentelemetry").NoOpLoggerProvider(),
            privacy=privacy,
            profile="default",
            threads=False,
        )

    def _ended(self, witness: Witness, span: ReadableSpan) -> None:
        copy = saved(span, witness)
        copy.has_ended = not self._is_finishing
        self._keep((copy,))

    def finish(self) -> None:
        self._is_finishing = True
        super().finish()
        for telemetry in self._telemetries:
            telemetry.close()


class _OnEnd(SpanProcessor):
    def __init__(self, on_end: Callable[[ReadableSpan], None]) -> None:
        self._on_end = on_end

    def on_end(self, span: ReadableSpan) -> None:
        self._on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True
