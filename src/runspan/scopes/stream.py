"""Takes events that bring their own ids, parents and times: an application's, or a replay."""

from __future__ import annotations

import re
from collections import OrderedDict
from typing import Any

from msgspec.structs import asdict, replace
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, set_span_in_context

from runspan.events import Ended, Envelope, Event, Result, Score, Scored, Started
from runspan.events.scopes import Start
from runspan.faults import guarded
from runspan.otel.ids import stand_in
from runspan.runs import Node
from runspan.scopes import context, identity, parents
from runspan.scopes.parents import Origin
from runspan.scopes.recorder import Recorder
from runspan.scopes.ref import Claims
from runspan.scopes.scores import Scores

RECENT_SCOPES = 8192

_OPTIONS = ("input", "system", "tools", "attributes", "labels", *identity.OPTIONS)
_SHAPES = {
    "run_id": re.compile(r"[\w.:-]{1,128}", re.ASCII),
    "trace_id": re.compile(r"[0-9a-f]{32}"),
    "span_id": re.compile(r"[0-9a-f]{16}"),
}


class Stream:
    def __init__(self, recorder: Recorder, scores: Scores) -> None:
        self.report = recorder.report
        self._recorder = recorder
        self._scores = scores
        self._open: dict[str, Node] = {}
        self._ended: OrderedDict[str, Node] = OrderedDict()

    @guarded("emitting an event")
    def emit(self, event: Any, origin: Origin | None, source: str) -> None:
        """`origin` is where an event with no parent goes, if not under the current scope."""
        envelope = event if isinstance(event, Envelope) else None
        if envelope is not None:
            event, source = envelope.event, envelope.source
        if not isinstance(event, Event):
            self.report("emit() takes an event of runspan.events, not %s", type(event).__name__)
            return
        if event.time_ns is not None and not (
            type(event.time_ns) is int and 0 < event.time_ns < 2**63
        ):
            self.report("time_ns must be whole nanoseconds since 1970; the present is used")
            event = replace(event, time_ns=None)
        source = self._recorder.gate.plain.name(source)
        if isinstance(event, Started):
            self._start(event, envelope, origin, source)
        elif isinstance(event, Ended):
            self._end(event)
        elif isinstance(event, Scored):
            self._score(event, envelope, source)
        elif (node := self._find(event)) is not None:
            self._recorder.notes.file(node, event.payload, self._recorder.open_nodes, event)

    def node(self, scope_id: str | None) -> Node | None:
        return self._open.get(scope_id or "") or self._ended.get(scope_id or "")

    def _find(self, event: Event) -> Node | None:
        node = self.node(event.id)
        if node is None:
            self.report("%s for %s, which never started, is ignored", *self._about(event))
        return node

    def _about(self, event: Event) -> tuple[str, str]:
        return type(event).__name__, repr(self._recorder.gate.plain.name(str(event.id)))

    def _start(
        self, event: Started, envelope: Envelope | None, origin: Origin | None, source: str
    ) -> None:
        if not isinstance(event.payload, Start):
            self.report("%s for %s has no scope payload, and is ignored", *self._about(event))
            return
        earlier = self.node(event.id)
        # Once a run is over, its ids may be used again for a later one.
        if earlier and (earlier.start_ns == event.time_ns or not earlier.top().ended):
            self.report("%s for %s is a repeat, and is ignored", *self._about(event))
            return
        if envelope is not None:
            ids = {"trace_id": envelope.trace_id, "span_id": envelope.span_id}
            event = replace(event, **ids, run_id=envelope.run_id)
        for field, shape in _SHAPES.items():
            value = getattr(event, field)
            if value is not None and not (isinstance(value, str) and shape.fullmatch(value)):
                self.report("Started.%s must match %s; it is left out", field, shape.pattern)
                event = replace(event, **{field: None})
        origin = self._origin(event, envelope, origin)
        if envelope is not None and origin[0] is None:
            who = {"principal": envelope.principal, "tenant": envelope.tenant}
            event = replace(event, **who, conversation_id=envelope.session)
        options = {name: value for name in _OPTIONS if (value := getattr(event, name)) is not None}
        if node := self._recorder.open(event.payload, options, origin, source, event):
            self._open[event.id] = node

    def _origin(self, event: Started, envelope: Envelope | None, given: Origin | None) -> Origin:
        now, top = context.current()
        parent = self.node(event.parent_id)
        if parent is None and event.parent_id is not None:
            self.report("%s for %s has an unknown parent, and starts a run", *self._about(event))
        if envelope is None:
            if parent is not None:
                return parents.under(parent, now)
            return given or parents.implied(self._recorder, now, top)
        recorded_parent = envelope.parent_span_id
        if parent is not None:
            # Only with the original ids can a span go back under another library's span.
            if recorded_parent == event.parent_id or parent.run.trace_hex != envelope.trace_id:
                return parents.under(parent, now)
        elif earlier_leg := self.node(recorded_parent):
            span = stand_in(earlier_leg.run.trace_id, earlier_leg.span_id, sampled=True)
            return None, set_span_in_context(span, now), None
        if recorded_parent is None:
            return given or (None, set_span_in_context(INVALID_SPAN, now), None)
        span = stand_in(int(envelope.trace_id, 16), int(recorded_parent, 16), sampled=True)
        return parent, set_span_in_context(span, now), None

    def _end(self, event: Ended) -> None:
        node = self._open.pop(event.id, None)
        if node is None:
            if self._find(event) is not None:
                self.report("%s for %s is a repeat, and is ignored", *self._about(event))
            return
        if not node.ended:
            result = event.payload if isinstance(event.payload, Result) else Result()
            fields = {name: value for name, value in asdict(result).items() if value is not None}
            # A replayed "done" is a fact. Anyone else's is a default, which an error overrides.
            if result.outcome == "done" and event.duration_ns is None:
                del fields["outcome"]
            self._recorder.fields.record(node, fields)
            node.estimated = node.estimated or event.estimated is True
            self._recorder.close(node, event.time_ns)
        if node.handle is not None:  # Only its ids are needed now, and a span holds its content.
            node.handle = NonRecordingSpan(node.handle.get_span_context())
        self._ended[event.id] = node
        if len(self._ended) > RECENT_SCOPES:
            self._ended.popitem(last=False)

    def _score(self, event: Scored, envelope: Envelope | None, source: str) -> None:
        score = self._scores.checked(event.payload if type(event.payload) is Score else Score(""))
        if score is None:
            return
        event = self._recorder.gate.plain.payload(replace(event, payload=None))
        event, judged = replace(event, payload=score), self.node(event.id)
        if event.unparented:
            self._scores.apart(event, source, int(envelope.trace_id, 16) if envelope else 0)
            return
        if judged is None and envelope is not None:
            ids = envelope.trace_id, envelope.span_id, envelope.run_id
            who = envelope.session, envelope.principal, envelope.tenant
            judged = self._scores.claimed(Claims(*ids, True, envelope.scope, None, *who))
        if judged is None:
            self.report(
                "%s for %s, which never started, gets a trace of its own", *self._about(event)
            )
            self._scores.apart(replace(event, unparented="run_unknown"), source)
        else:
            self._scores.on(judged, event, source)
