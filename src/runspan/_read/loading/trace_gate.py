"""Applies a policy to a trace that has been read."""

from __future__ import annotations

from msgspec.structs import replace

from runspan._core.faults import Reporter
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.sharing import SharedPolicy
from runspan._read.traces.saved import Provenance, SavedSpan, readable, saved
from runspan._read.traces.trace import Trace
from runspan._send.otlp.gate import ExportGate


class TraceGate:
    """Applies a privacy policy to the spans of one `provenance`, and marks them as passed."""

    def __init__(self, privacy: Privacy, provenance: Provenance) -> None:
        self._gate = ExportGate(SharedPolicy(privacy), Reporter(), from_a_file=True)
        self._provenance = provenance

    def admit(self, trace: Trace) -> Trace:
        has_any = any(span.provenance == self._provenance for span in trace.spans.values())
        return trace.through(self._span) if has_any else trace

    def _span(self, span: SavedSpan) -> SavedSpan:
        if span.provenance != self._provenance:
            return span
        if (admitted := self._gate.admit(readable(span), distrusts_names=True)) is None:
            raise ValueError(f"the privacy policy could not be applied to span {span.span_id}")
        return replace(saved(admitted), has_ended=span.has_ended)
