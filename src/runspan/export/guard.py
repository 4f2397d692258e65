"""A span exporter in front of another, which holds a privacy policy and a destination's limits."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from runspan import arguments
from runspan.export.fitting import Fitter
from runspan.export.foreign import ForeignGate
from runspan.export.limits import LIMITS, Limits, limits_of
from runspan.export.losses import Losses
from runspan.faults import Reporter, class_name
from runspan.privacy.policy import Privacy
from runspan.privacy.sharing import SharedPolicy


def guard(
    exporter: SpanExporter,
    *,
    privacy: Privacy | None = None,
    limits: Limits | str | None = None,
    on_error: Callable[[Exception], object] | None = None,
) -> SpanExporter:
    """Wraps `exporter`. `limits` is a destination's name or a `Limits`, by default OTLP's 4 MiB.

    Other libraries' spans obey `privacy`, and with none their content is off. What is lost goes
    to `on_error`.
    """
    arguments.has_method("exporter", exporter or "", "export", "a SpanExporter")
    losses = Losses(Reporter(on_error), type(exporter).__name__)
    return Guard(exporter, limits_of(limits), losses, SharedPolicy(privacy))


class Guard(SpanExporter):
    def __init__(
        self,
        exporter: SpanExporter,
        limits: Limits,
        losses: Losses,
        policy: SharedPolicy | None = None,
    ) -> None:
        self.losses = losses
        self._exporter = exporter
        self._limits = limits
        self._fitter = None if limits == LIMITS["file"] else Fitter(limits)
        self._gate = policy and ForeignGate(policy, losses.report)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        admitted = [span for span in map(self.admit, spans) if span is not None]
        result = self.send(admitted)
        return result if len(admitted) == len(spans) else SpanExportResult.FAILURE

    def admit(self, span: ReadableSpan) -> ReadableSpan | None:
        """The span under the policy that holds now."""
        admitted = self._gate.admit(span) if self._gate else span
        if admitted is None:
            self.losses.add(1, "the privacy policy could not be applied")
        return admitted

    def send(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        before = self.losses.count
        spans = self._in_time(spans)
        for request in self._fitter.requests(spans) if self._fitter else [spans]:
            self._send(request)
        return SpanExportResult.SUCCESS if self.losses.count == before else SpanExportResult.FAILURE

    def _in_time(self, spans: Sequence[ReadableSpan]) -> Sequence[ReadableSpan]:
        """One span from outside a destination's window would cost the whole request."""
        age, ahead, now = self._limits.max_age_s, self._limits.max_ahead_s, time.time()
        if age is None and ahead is None:
            return spans
        earliest, latest = (now - (age or now)) * 1e9, (now + (ahead or now)) * 1e9
        kept = [s for s in spans if (s.start_time or 0) >= earliest and (s.end_time or 0) <= latest]
        if len(kept) < len(spans):
            self.losses.add(len(spans) - len(kept), "their times are outside what it accepts")
        return kept

    def _send(self, request: Sequence[ReadableSpan]) -> None:
        self.losses.cause = None
        try:
            if self._exporter.export(request) is not SpanExportResult.FAILURE:
                return
            cause = self.losses.cause or "the export failed"
        except Exception as error:
            cause = self.losses.cause or getattr(error, "strerror", None) or class_name(error)
        self.losses.add(len(request), cause)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis) is not False

    def shutdown(self) -> None:
        self._exporter.shutdown()
