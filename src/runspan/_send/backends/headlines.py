"""A back end's list of traces shows only what the top span of each says: its headline.

So a root takes the question and the answer from beneath if it has none. A run under a web
framework's span copies its headline to that span or, if that span is sent elsewhere, starts a
tree of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from runspan._core.beside import Beside
from runspan._core.conventions import foreign, private_content
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.private_content import PrivateContent
from runspan._core.conventions.profiles import Dialect, EndingSpan
from runspan._core.events import Content
from runspan._core.events.place import Place

MAX_OPEN = 65_536


class _TopSpans(SpanProcessor):
    """Knows the open top span of each trace on one provider, by the trace's id."""

    takes_light_spans = False  # It watches only other libraries' spans.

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

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Older releases of the SDK take the inherited None for a failure, and flush no further."""
        return True


_by_provider: Beside[_TopSpans] = Beside()


@dataclass(slots=True)
class _Headline:
    top: Span | None
    question: Content | None = None
    answer: Content | None = None


class HeadlineDialect(Dialect):
    """`keys` says how the names of the attributes start that the list of traces reads."""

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
            adapt=lambda span: adapt(self._with_headline(span)),
        )
        self._keys = keys
        self._tops: _TopSpans | None = None
        self._of_runs: dict[str, _Headline] = {}

    def watch(self, provider: Any) -> None:
        if (tops := _by_provider.get(provider)) is None:  # A provider cannot give a processor back.
            _by_provider.put(provider, tops := _TopSpans())
            provider.add_span_processor(tops)
        self._tops = tops

    def detaches(self, root: Place, above: trace.Span) -> bool:
        """A back end would wait in vain for a parent that another provider sends elsewhere."""
        top, detaches = None, False
        if self._tops is not None and not isinstance(above, trace.NonRecordingSpan):
            top = self._tops.open.get(above.get_span_context().trace_id)
            detaches = top is None and not foreign.is_ours(getattr(above, "attributes", None) or {})
        if len(self._of_runs) >= MAX_OPEN:  # Those that the sampler dropped never end here.
            self._of_runs = dict(list(self._of_runs.items())[MAX_OPEN // 2 :])
        self._of_runs[root.run_id] = _Headline(top)
        return detaches

    def _with_headline(self, span: EndingSpan) -> EndingSpan:
        headline = self._of_runs.get(span.place.run_id) if span.with_content else None
        if headline is not None and span.place.root:
            question, answer = span.input or headline.question, span.output or headline.answer
            return replace(span, input=question, output=answer)
        if headline is not None and span.kind.content == "messages":
            headline.question = headline.question or span.input
            headline.answer = span.output or headline.answer
        return span

    def root_ended(
        self, root: Place, attributes: Mapping[str, Any], private: PrivateContent | None
    ) -> None:
        headline = self._of_runs.pop(root.run_id, None)
        if headline is None or (top := headline.top) is None or not top.is_recording():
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
            private_content.beside(top, private.policy).attributes |= content
        top.set_attribute(n.RUNSPAN_LIFTED, sorted({*plain, *content, *copied}))
