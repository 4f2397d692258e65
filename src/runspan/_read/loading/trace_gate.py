"""Applies a policy to a trace that has been read."""

from __future__ import annotations

from msgspec.structs import replace

from runspan._core.faults import Reporter
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.sharing import SharedPolicy
from runspan._read.traces.saved import SavedSpan, Witness, readable, saved
from runspan._read.traces.trace import Trace
from runspan._send.otlp.gate import ExportGate


class TraceGate:
    """It is for the spans of one `witness`, which count as a tracer's once they have passed."""

    def __init__(self, privacy: Privacy, witness: Witness) -> None:
        self._gate = ExportGate(SharedPolicy(privacy), Reporter(), from_a_file=True)
        self._witness = witness

    def admit(self, trace: Trace) -> Trace:
        has_any = any(span.witness == self._witness for span in trace.spans.values())
        return trace.through(self._span) if has_any else trace

    def _span(self, span: SavedSpan) -> SavedSpan:
        if span.witness != self._witness:
            return span
        if (admitted := self._gate.admit(readable(span), distrusts_names=True)) is None:
            raise ValueError(f"the privacy policy could not be applied to span {span.span_id}")
        return replace(saved(admitted), has_ended=span.has_ended)
