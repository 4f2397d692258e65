"""A span exporter in front of another, which holds a privacy policy and a destination's limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from runspan._core import arguments
from runspan._core.faults import Reporter, raise_if_signalled
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.sharing import SharedPolicy
from runspan._core.spans import is_ours
from runspan._send.otlp.fitting import OUT_OF_TIME, Fitter
from runspan._send.otlp.gate import ExportGate
from runspan._send.otlp.limits import Limits, limits_of
from runspan._send.otlp.processors import NO_POLICY
from runspan._send.queue import accounts
from runspan._send.queue.ledger import Ledger, describe


def guard(
    exporter: SpanExporter,
    *,
    privacy: Privacy | None = None,
    limits: Limits | str | None = None,
    on_error: Callable[[Exception], object] | None = None,
) -> SpanExporter:
    """Wraps `exporter`. `limits` is a destination's name or a `Limits`, by default OTLP's 4 MiB.

    Every span obeys `privacy`, runspan's own included. With no policy, runspan's spans pass as
    they are, and other libraries' content is off. What is lost goes to `on_error`.
    """
    arguments.has_method("exporter", exporter or "", "export", "a SpanExporter")
    return Guard(exporter, limits_of(limits), SharedPolicy(privacy), Reporter(on_error))


class Guard(SpanExporter):
    """The exporter that `guard` returns."""

    def __init__(
        self, exporter: SpanExporter, limits: Limits, policy: SharedPolicy, report: Reporter
    ) -> None:
        self._exporter = exporter
        self._ledger = Ledger(type(exporter).__name__, report, what="spans")
        self._fitter = Fitter(limits)
        self._gate = ExportGate(policy, report)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        before, kept = self._ledger.lost, []
        for span in spans:
            if (admitted := self._gate.admit(span)) is None:
                self._lose([span], NO_POLICY)
            elif self._fitter.is_in_time(span):
                kept.append(admitted)
            else:
                self._lose([span], OUT_OF_TIME)
        for request in self._fitter.requests(kept):
            try:
                if self._exporter.export(request) is SpanExportResult.FAILURE:
                    self._lose(request, "the export failed")
            except Exception as error:
                raise_if_signalled(error)
                self._lose(request, describe(error))
        return SpanExportResult.SUCCESS if self._ledger.lost == before else SpanExportResult.FAILURE

    def _lose(self, spans: Sequence[ReadableSpan], cause: str) -> None:
        self._ledger.refused([None] * len(spans), cause)
        accounts.lost_elsewhere([span for span in spans if is_ours(span)], self._ledger.name, cause)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis) is not False

    def shutdown(self) -> None:
        self._ledger.sum_up()
        self._exporter.shutdown()
