"""Gives the top span of each trace the question and the answer of the run beneath it.

A back end's list of traces shows only the top span, so that span needs a summary. A run's root
takes its question and its answer from the spans beneath it if it has none of its own. A run under a
web framework's span copies its summary to that span. If that span is sent elsewhere, the run starts
a trace of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span

from runspan._core.conventions import foreign, private_content
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.private_content import PrivateContent
from runspan._core.conventions.profiles import Dialect, EndingSpan
from runspan._core.events import Content
from runspan._core.events.place import Place
from runspan._core.span_watcher import SpanWatcher

MAX_OPEN = 65_536


class _TopSpans(SpanWatcher):
    """Knows the open top span of each trace on one provider, by the trace's id."""

    def __init__(self) -> None:
        self.open: dict[int, Span] = {}

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        is_top = span.parent is None or span.parent.is_remote
        if is_top and len(self.open) < MAX_OPEN and not foreign.is_ours(span.attributes or {}):
            self.open[span.context.trace_id] = span

    def on_end(self, span: ReadableSpan) -> None:
        top = self.open.get(span.context.trace_id) if self.open and span.context else None
        if top is not None and top.context == span.context:
            self.open.pop(top.context.trace_id, None)


@dataclass(slots=True)
class _Summary:
    """What is known so far of one run's summary, and the other library's span above the run."""

    top: Span | None
    question: Content | None = None
    answer: Content | None = None


class SummaryDialect(Dialect):
    """A dialect that also writes the summary for the back end's list of traces.

    `keys` are the prefixes of the attributes that the list reads. `adapt` adds the back end's other
    attributes.
    """

    def __init__(
        self,
        keys: tuple[str, ...],
        adapt: Callable[[EndingSpan], Attributes],
        *,
        counts_agents: bool = True,
    ) -> None:
        super().__init__(
            session_id=True,
            counts_agents=counts_agents,
            adapt=lambda span: adapt(self._with_summary(span)),
        )
        self._keys = keys
        self._tops: _TopSpans | None = None
        self._of_runs: dict[str, _Summary] = {}

    def watch(self, provider: Any) -> None:
        self._tops = _TopSpans.on(provider)

    def detaches(self, root: Place, above: trace.Span) -> bool:
        """Whether the run must start its own trace, because the span `above` is sent elsewhere.

        A back end would wait in vain for a parent that another provider sends elsewhere.
        """
        top, detaches = None, False
        if self._tops is not None and not isinstance(above, trace.NonRecordingSpan):
            top = self._tops.open.get(above.get_span_context().trace_id)
            detaches = top is None and not foreign.is_ours(getattr(above, "attributes", None) or {})
        if len(self._of_runs) >= MAX_OPEN:  # Runs that the sampler dropped never end here.
            self._of_runs = dict(list(self._of_runs.items())[MAX_OPEN // 2 :])
        self._of_runs[root.run_id] = _Summary(top)
        return detaches

    def _with_summary(self, span: EndingSpan) -> EndingSpan:
        """Collects the question and the answer from a span, or gives them to a root."""
        summary = self._of_runs.get(span.place.run_id) if span.with_content else None
        if summary is not None and span.place.root:
            question, answer = span.input or summary.question, span.output or summary.answer
            return replace(span, input=question, output=answer)
        if summary is not None and span.kind.content == "messages":
            summary.question = summary.question or span.input
            summary.answer = span.output or summary.answer
        return span

    def root_ended(
        self, root: Place, attributes: Mapping[str, Any], private: PrivateContent | None
    ) -> None:
        """Copies the run's summary to the other library's span at the top of the trace."""
        summary = self._of_runs.pop(root.run_id, None)
        if summary is None or (top := summary.top) is None or not top.is_recording():
            return
        held: Mapping[str, Any] = top.attributes or {}
        if attributes.get(n.RUNSPAN_OUTCOME) == "failed":
            attributes = {**attributes, n.RUNSPAN_RUN_OUTCOME: "failed"}
        copied = held.get(n.RUNSPAN_LIFTED, ())
        theirs = held.keys() - copied

        def lifted(given: Mapping[str, Any]) -> Attributes:
            keys = (key for key in given if key.startswith(self._keys) and key not in theirs)
            return {key: given[key] for key in keys}

        top.set_attributes(plain := lifted(attributes))
        content = lifted(private.attributes) if private else {}
        if private and content:
            private_content.of_open_span(top, private.policy).attributes |= content
        top.set_attribute(n.RUNSPAN_LIFTED, sorted({*plain, *content, *copied}))
