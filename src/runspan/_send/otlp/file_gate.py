"""Applies a privacy policy to the spans of an imported file, whose attributes may be anything."""

from __future__ import annotations

from collections.abc import Callable

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.faults import Reporter
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.sharing import SharedPolicy
from runspan._core.spans import ids_of
from runspan._send.otlp.classifying import may_be_gen_ai
from runspan._send.otlp.gate import ExportGate

MOST_WAITING_SPANS = 20_000


class FileGate:
    """Treats free text under an unknown name as content, in any trace that has GenAI work.

    A span may come before the one that shows such work, so it waits for that span or for `finish`.
    If too many wait, the oldest trace is treated as if it had GenAI work. `send` gets each span as
    it may leave, or None if the policy could not be applied.
    """

    def __init__(
        self, privacy: Privacy, report: Reporter, send: Callable[[ReadableSpan | None], object]
    ) -> None:
        self._gate = ExportGate(SharedPolicy(privacy), report, from_a_file=True)
        self._send = send
        self._distrusted: set[int] = set()
        self._waiting: dict[int, list[ReadableSpan]] = {}
        self._count = 0

    def put(self, span: ReadableSpan) -> None:
        trace_id = ids_of(span)[0]
        self._waiting.setdefault(trace_id, []).append(span)
        self._count += 1
        if trace_id in self._distrusted or may_be_gen_ai(span):
            self._release(trace_id, distrusts_names=True)
        elif self._count > MOST_WAITING_SPANS:
            self._release(next(iter(self._waiting)), distrusts_names=True)

    def finish(self) -> None:
        """Sends the traces that have shown no GenAI work."""
        for trace_id in list(self._waiting):
            self._release(trace_id, distrusts_names=False)

    def _release(self, trace_id: int, *, distrusts_names: bool) -> None:
        if distrusts_names:
            self._distrusted.add(trace_id)
        for span in self._waiting.pop(trace_id):
            self._count -= 1
            self._send(self._gate.admit(span, distrusts_names=distrusts_names))
