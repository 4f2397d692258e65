"""Holds each trace's spans until it is known whether one destination wants the trace.

A trace is *undecided* while it has open spans, and then *held* for a late score. It is *kept* as
soon as it is wanted, and from then on its spans leave as they end. Otherwise it is *dropped*.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from time import monotonic
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core import forks, spans
from runspan._core.conventions import foreign, private_content
from runspan._core.conventions import names as n
from runspan._core.keep import Keep, samplers
from runspan._core.spans import Attributes
from runspan._send.otlp import keep_rules
from runspan._send.otlp.light_spans import LightSpan
from runspan._send.queue.ledger import Ledger

BUDGET_BYTES = 64 * 2**20  # Undecided traces may have half of it.
REMEMBERED_TRACES = 50_000  # of those kept, and as many of those dropped
_TRACE_BYTES = 1000
_SDK_SPAN_BYTES = 5000  # beside its texts
_HOLD_WITHOUT_WORK_S = 30.0  # A request may hand its run to a background task.
_STUCK_S = 0.5


class _Trace(msgspec.Struct, eq=False):
    """An undecided or held trace. `waiting` has its spans, and calls that post its scores."""

    id: int
    waiting: list[Any] = []
    open_spans: set[int] = set()
    open_runs: set[int] = set()
    size: int = 0
    scores: int = 0
    has_work: bool = False
    has_session: bool = False
    was_sampled_by_id: bool = False
    held_until: float = 0.0


class TailSampler:
    """Passes the spans of wanted traces to `send`.

    Args:
        keep: the rules. With none, every trace that has GenAI work is wanted.
        needs_work: whether a trace without GenAI work is never wanted.
        scores_are_posted: whether scores come through `offer_score`, and so not through spans.
    """

    def __init__(
        self,
        keep: Keep | None,
        send: Callable[[ReadableSpan], object],
        ledger: Ledger,
        *,
        needs_work: bool = False,
        scores_are_posted: bool = False,
    ) -> None:
        self._keep, self._send, self.ledger = keep, send, ledger
        self._keeps_all = keep is None or keep.share >= 1
        self._needs_work, self._scores_are_posted = needs_work, scores_are_posted
        self._kept: OrderedDict[int, None] = OrderedDict()
        self._dropped: OrderedDict[int, None] = OrderedDict()
        self._is_closed = False
        self.after_fork()
        forks.watch(self)
        samplers.add(self)

    def after_fork(self) -> None:
        """Forgets the waiting spans, which are the parent's to send."""
        self._lock = threading.RLock()
        self._undecided: OrderedDict[int, _Trace] = OrderedDict()
        self._held: OrderedDict[int, _Trace] = OrderedDict()
        self._held_without_work: OrderedDict[int, _Trace] = OrderedDict()
        self._undecided_bytes = self._held_bytes = 0

    def on_start(self, span: ReadableSpan) -> None:
        trace_id, span_id = spans.ids_of(span)
        if trace_id in self._kept or self._is_closed:
            return
        attributes = span.attributes or {}
        if (scope := attributes.get(n.RUNSPAN_SCOPE)) == "evaluation":
            return
        with self._lock:
            if trace_id in self._kept:
                return
            trace = self._undecided.get(trace_id) or self._open(trace_id)
            trace.open_spans.add(span_id)
            if scope is not None:
                trace.has_work = True
                if n.RUNSPAN_RUN_ID in attributes:
                    trace.open_runs.add(span_id)
            if self._is_in_share(trace, attributes, by_id=False):
                self.keep(trace_id)

    def on_end(self, span: ReadableSpan) -> None:
        trace_id, span_id = spans.ids_of(span)
        attributes = span.attributes or {}
        with self._lock:
            if attributes.get(n.RUNSPAN_SCOPE) == "evaluation":
                self._offer(trace_id, span, next(iter(keep_rules.scores_on(span)), None))
            elif trace_id in self._kept or self._is_closed:
                self._release(span)
            else:
                trace = self._undecided.get(trace_id) or self._open(trace_id)
                trace.open_spans.discard(span_id)
                trace.open_runs.discard(span_id)
                self._add(trace, span, _memory_bytes(span))
                if self._is_wanted(trace, span, attributes):
                    self.keep(trace_id)
                elif not trace.open_spans:
                    self._hold(trace)
            self._keep_to_limits()

    def offer_score(self, trace_id: int, post: Callable[[], object], passes: bool | None) -> None:
        """Calls `post` if and when the score's trace leaves."""
        with self._lock:
            self._offer(trace_id, post, passes)

    def keep(self, trace_id: int) -> None:
        """Sends what waits of the trace, and all that follows."""
        with self._lock:
            self._dropped.pop(trace_id, None)
            _remember(self._kept, trace_id)
            trace = self._take(trace_id)
            for item in trace.waiting if trace else ():
                self._release(item)

    def expire(self) -> None:
        """Drops the traces whose hold is over."""
        if self._lock.acquire(timeout=_STUCK_S):  # A signal handler may have stopped its holder.
            try:
                self._keep_to_limits()
            finally:
                self._lock.release()

    def close(self) -> None:
        """Sends the undecided traces, since a wrong keep costs less than a loss."""
        if not self._lock.acquire(timeout=_STUCK_S):
            self._lock = threading.RLock()  # A signal handler has stopped its holder for good.
            self._lock.acquire()
        try:
            self._is_closed = True
            for trace in list(self._undecided.values()):
                if trace.has_work or not self._needs_work:
                    self.keep(trace.id)
            for trace_id in [*self._undecided, *self._held, *self._held_without_work]:
                self._drop(trace_id)
        finally:
            self._lock.release()

    # Deciding

    def _is_wanted(self, trace: _Trace, span: ReadableSpan, attributes: Attributes) -> bool:
        """Whether the span that has just ended decides that its trace is kept."""
        is_ours = n.RUNSPAN_SCOPE in attributes
        trace.has_work = trace.has_work or is_ours or foreign.kind_of(attributes) is not None
        if is_ours and self._keep is not None:
            scores = keep_rules.scores_on(span) if span.events else []
            trace.scores += 0 if self._scores_are_posted else len(scores)
            if False in scores or keep_rules.matters(self._keep, span, attributes):
                return True
        # These spans would name a session, if the run had one.
        is_sessionless = n.RUNSPAN_RUN_ID in attributes or attributes.get(n.RUNSPAN_SCOPE) == "chat"
        return self._is_in_share(trace, attributes, by_id=is_sessionless or not trace.open_spans)

    def _is_in_share(self, trace: _Trace, attributes: Attributes, *, by_id: bool) -> bool:
        """Whether the trace is in the kept share, by its first session or `by_id`."""
        if self._needs_work and not trace.has_work:
            return False
        if self._keep is None or self._keeps_all:
            return True
        if trace.has_session:
            return False
        if session := keep_rules.session_in(attributes):
            trace.has_session = True
            return keep_rules.is_in_sample(self._keep, session)
        if by_id and not trace.was_sampled_by_id:
            trace.was_sampled_by_id = True
            return keep_rules.is_in_sample(self._keep, f"{trace.id:032x}")
        return False

    def _offer(self, trace_id: int, score: Any, passes: bool | None) -> None:
        """Sends a score, or lets it wait. A trace that is unknown may be another process's."""
        self._keep_to_limits()
        trace = self._find(trace_id)
        if trace_id in self._dropped and self._keep is not None:
            self.ledger.note_unsampled_scores(1)
        elif trace is None:
            self._release(score)
        else:
            trace.scores += 1
            self._add(trace, score, _TRACE_BYTES if callable(score) else _memory_bytes(score))
            is_late = not trace.open_runs
            if self._keep is None or passes is False or (is_late and not passes):
                self.keep(trace_id)

    def _release(self, item: Any) -> None:
        """Sends a span, or posts a score. A top span is marked with the kept share."""
        if callable(item):
            item()
            return
        if self._keep and not self._keeps_all and _is_top(item):
            share = {n.RUNSPAN_KEEP_SHARE: float(self._keep.share)}
            item = spans.changed(item, attributes=spans.as_dict(item.attributes) | share)
        if (trace_id := spans.ids_of(item)[0]) in self._kept:
            self._kept.move_to_end(trace_id)
        self._send(item)

    # Waiting

    def _find(self, trace_id: int) -> _Trace | None:
        held = self._held.get(trace_id) or self._held_without_work.get(trace_id)
        return self._undecided.get(trace_id) or held

    def _take(self, trace_id: int) -> _Trace | None:
        """Removes a trace from where it waits."""
        if trace := self._undecided.pop(trace_id, None):
            self._undecided_bytes -= trace.size
        elif trace := self._held.pop(trace_id, None) or self._held_without_work.pop(trace_id, None):
            self._held_bytes -= trace.size
        return trace

    def _open(self, trace_id: int) -> _Trace:
        """Makes the trace undecided, whether it is new or was held."""
        trace = self._undecided[trace_id] = self._take(trace_id) or _Trace(
            trace_id, size=_TRACE_BYTES
        )
        self._undecided_bytes += trace.size
        return trace

    def _add(self, trace: _Trace, item: Any, size: int) -> None:
        trace.waiting.append(item)
        trace.size += size
        if trace.id in self._undecided:
            self._undecided_bytes += size
        else:
            self._held_bytes += size

    def _hold(self, trace: _Trace) -> None:
        """Holds a trace whose spans have all ended, in case a score comes for it."""
        self._take(trace.id)
        hold_s = self._keep.hold_s if self._keep and trace.has_work else _HOLD_WITHOUT_WORK_S
        trace.held_until = monotonic() + hold_s
        (self._held if trace.has_work else self._held_without_work)[trace.id] = trace
        self._held_bytes += trace.size

    def _drop(self, trace_id: int) -> None:
        if (trace := self._take(trace_id)) and trace.has_work:
            _remember(self._dropped, trace_id)
            self.ledger.note_unsampled_scores(trace.scores)

    def _keep_to_limits(self) -> None:
        """Sends undecided traces and drops held ones, to keep the budget and times."""
        while self._undecided and self._undecided_bytes > BUDGET_BYTES // 2:
            self.keep(next(iter(self._undecided)))
        now = monotonic()
        for held in (self._held_without_work, self._held):
            while held:
                oldest = next(iter(held.values()))
                has_room = self._held_bytes + self._undecided_bytes <= BUDGET_BYTES
                if has_room and now < oldest.held_until:
                    break
                self._drop(oldest.id)


def _memory_bytes(span: ReadableSpan) -> int:
    """About how much memory a waiting span holds on to."""
    if isinstance(span, LightSpan):
        return span.size()
    private = private_content.find(span)
    beside = spans.attribute_bytes(private.attributes) if private else 0
    return _SDK_SPAN_BYTES + spans.span_bytes(span) + beside


def _is_top(span: ReadableSpan) -> bool:
    """Whether it is the top of one of runspan's runs, or may be that of another library's."""
    attributes = span.attributes or {}
    if n.RUNSPAN_SCOPE in attributes:
        return n.RUNSPAN_RUN_ID in attributes
    return span.parent is None or span.parent.is_remote


def _remember(trace_ids: OrderedDict[int, None], trace_id: int) -> None:
    trace_ids[trace_id] = None
    if len(trace_ids) > REMEMBERED_TRACES:
        trace_ids.popitem(last=False)
