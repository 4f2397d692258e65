"""Captures what a run emits and checks it, for tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runspan._core.conventions import names as n
from runspan._core.events import Envelope, Event
from runspan._core.spans import attributes_of, ids_of, is_ours
from runspan._read.evaluators import truth
from runspan._read.evaluators.checking import check
from runspan._read.traces import tree
from runspan._record.telemetry import Telemetry
from runspan._send.otlp.own_provider import id_generator

__all__ = ["Capture", "capture", "check_trace"]

_OF_ANY_SPAN = ("broken_parent", "duplicate_span", "leaked_credential", "tokens_counted_twice")


class Capture:
    """What `capture` yields. Record on its `telemetry`, then read `spans`, `events` or `tree()`.

    `provider` is there for other libraries to trace on.
    """

    def __init__(self, **telemetry_arguments: Any) -> None:
        self._exporter = InMemorySpanExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self.provider = TracerProvider(id_generator=id_generator(), shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.envelopes: list[Envelope] = []
        self.telemetry = Telemetry(self.provider, **telemetry_arguments)
        self.telemetry.attach(self.envelopes.append, name="capture")

    @property
    def spans(self) -> list[ReadableSpan]:
        """The spans that have ended, in that order."""
        return list(self._exporter.get_finished_spans())

    @property
    def events(self) -> list[Event]:
        """The events after the gate. `envelopes` has them with their places in the run."""
        return [envelope.event for envelope in self.envelopes]

    def tree(self) -> str:
        """The spans' names, indented, each with its outcome unless that is `done`."""
        lines = []
        for branch in tree.grow(self.spans):
            outcome = attributes_of(branch.span).get(n.RUNSPAN_OUTCOME, "done")
            mark = "" if outcome == "done" else f" [{outcome}]"
            lines.append("  " * branch.depth + branch.span.name + mark)
        return "\n".join(lines)


@contextmanager
def capture(**telemetry_arguments: Any) -> Iterator[Capture]:
    """A `Telemetry` on a real SDK provider in memory, which is closed when the block ends."""
    captured = Capture(**telemetry_arguments)
    with captured.telemetry:
        yield captured


def check_trace(spans: Iterable[ReadableSpan]) -> None:
    """Raises `AssertionError`, naming each rule that the spans of whole runs break.

    Every span ends once and has its parent. Every token is stated once, and totals add up or say
    that they lack a part. Outcomes agree with statuses. Content is whole, and has no credential.
    Other libraries' spans count towards the tokens, but need not follow the conventions.
    """
    spans = list(spans)
    ours = {f"{ids_of(span)[1]:016x}" for span in spans if is_ours(span)}
    broken = [
        f"{problem.code}: {problem.span}: {problem.message}"
        for problem in (check(spans) if spans else ())
        if problem.span_id in ours or problem.code in _OF_ANY_SPAN
    ]
    for span, fault in truth.faults(tree.grow(spans)):
        broken.append(f"{fault.code}: {span.name}: {fault.message}")
    if broken:
        raise AssertionError("\n  ".join(["the trace breaks these rules:", *broken]))
