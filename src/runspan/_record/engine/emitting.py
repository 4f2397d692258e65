"""Takes events that bring their own ids, parents and times: an application's, or a replay."""

from __future__ import annotations

import re
from collections import OrderedDict
from typing import Any

from msgspec.structs import asdict, replace
from opentelemetry.trace import NonRecordingSpan, set_span_in_context

from runspan._core.conventions.ids import parent_with_ids
from runspan._core.events import Ended, Envelope, Event, Result, Score, Scored, Started
from runspan._core.events.kinds import Start
from runspan._core.events.stream import ID_PATTERNS
from runspan._core.faults import guarded
from runspan._core.privacy.gate import Gate
from runspan._record.engine import context, identity, origins
from runspan._record.engine.addresses import Address
from runspan._record.engine.engine import Engine
from runspan._record.engine.nodes import Node
from runspan._record.engine.origins import Origin
from runspan._record.engine.scores import Scores, ScoreTarget, target_of_scope

RECENT_SCOPES = 8192

_OPTIONS = ("input", "system", "tools", "attributes", "labels", *identity.OPTIONS)
_ID_SHAPES = {field: re.compile(pattern) for field, pattern in ID_PATTERNS.items()}


class IdSpace:
    """The scopes of one producer, under the ids that it gave them."""

    def __init__(self, engine: Engine, scores: Scores) -> None:
        self.report = engine.report
        self._engine = engine
        self._scores = scores
        self._open: dict[str, Node] = {}
        self._ended: OrderedDict[str, Node] = OrderedDict()

    def __del__(self) -> None:
        for node in self._open.values():
            self._engine.dropped(node)

    def abandon_open(self) -> None:
        """Ends the scopes that the producer left open, innermost first."""
        for scope_id in reversed(list(self._open)):
            if (node := self._open.pop(scope_id, None)) is not None:
                self._engine.abandon([node])
                self._keep_ended(scope_id, node)

    @guarded("emitting an event")
    def emit(self, event: Any, origin: Origin | None, source: str) -> None:
        """Records one event or envelope.

        `origin` is where an event with no parent goes, if not under the current scope.
        """
        envelope = event if isinstance(event, Envelope) else None
        if envelope is not None:
            event, source = envelope.event, envelope.source
        if not isinstance(event, Event):
            self.report("emit() takes an event of runspan.events, not %s", type(event).__name__)
            return
        time_ns = event.time_ns
        if time_ns is not None and not (type(time_ns) is int and 0 < time_ns < 2**63):
            self.report("time_ns must be whole nanoseconds since 1970; the present is used")
            event = replace(event, time_ns=None)
        if isinstance(event, Started):
            self._start(event, envelope, origin, self._engine.gate.metadata.name(source))
        elif isinstance(event, Ended):
            self._end(event)
        elif isinstance(event, Scored):
            self._score(event, envelope, self._engine.gate.metadata.name(source))
        elif (node := self._find(event)) is not None:
            self._engine.notes.file(node, event.payload, self._engine.open_nodes, event)

    def _node(self, scope_id: str | None) -> Node | None:
        return self._open.get(scope_id or "") or self._ended.get(scope_id or "")

    def _find(self, event: Event) -> Node | None:
        node = self._node(event.id)
        if node is None:
            self.report("%s for %s, which never started, is ignored", *self._about(event))
        return node

    def _about(self, event: Event) -> tuple[str, str]:
        """The event's type and id, for a report."""
        return type(event).__name__, repr(self._engine.gate.metadata.name(str(event.id)))

    def _start(
        self, event: Started, envelope: Envelope | None, origin: Origin | None, source: str
    ) -> None:
        if not isinstance(event.payload, Start):
            self.report("%s for %s has no scope payload, and is ignored", *self._about(event))
            return
        earlier = self._node(event.id)
        # Once a run is over, its ids may be used again for a later one.
        if earlier and (earlier.start_ns == event.time_ns or not earlier.run.over):
            self.report("%s for %s is a repeat, and is ignored", *self._about(event))
            return
        if envelope is not None:
            event = replace(
                event, run_id=envelope.run_id, trace_id=envelope.trace_id, span_id=envelope.span_id
            )
        for field, shape in _ID_SHAPES.items():
            value = getattr(event, field)
            if value is not None and not (isinstance(value, str) and shape.fullmatch(value)):
                self.report("Started.%s must match %s; it is left out", field, shape.pattern)
                event = replace(event, **{field: None})
        origin = self._origin(event, envelope, origin)
        if envelope is not None and origin[0] is None:
            event = replace(
                event,
                conversation_id=envelope.session,
                principal=envelope.principal,
                tenant=envelope.tenant,
            )
        options = {name: value for name in _OPTIONS if (value := getattr(event, name)) is not None}
        if node := self._engine.open(event.payload, options, origin, source, event):
            self._open[event.id] = node

    def _origin(self, event: Started, envelope: Envelope | None, given: Origin | None) -> Origin:
        """Where a started scope goes: under its parent, under its recorded parent, or apart."""
        now, top = context.current()
        parent = self._node(event.parent_id)
        if parent is None and event.parent_id is not None:
            self.report("%s for %s has an unknown parent, and starts a run", *self._about(event))
        if envelope is None:
            if parent is not None:
                return origins.under(parent, now)
            return given or origins.implied(self._engine, now, top)
        recorded_parent = envelope.parent_span_id
        if parent is not None:
            # Only with the original ids can a span go back under another library's span.
            if recorded_parent == event.parent_id or parent.run.trace_id != envelope.trace_id:
                return origins.under(parent, now)
        elif earlier_part := self._node(recorded_parent):
            span = parent_with_ids(
                earlier_part.run.trace_id, earlier_part.place.span_id, sampled=True
            )
            return None, set_span_in_context(span, now), None
        if recorded_parent is None:
            return given or origins.new_trace(now)
        span = parent_with_ids(envelope.trace_id, recorded_parent, sampled=True)
        return parent, set_span_in_context(span, now), None

    def _end(self, event: Ended) -> None:
        node = self._open.pop(event.id, None)
        if node is None:
            ended = self._find(event)
            if ended is not None and ended.draft.outcome != "abandoned":
                self.report("%s for %s is a repeat, and is ignored", *self._about(event))
            return
        if not node.ended:
            result = event.payload if isinstance(event.payload, Result) else Result()
            fields = {name: value for name, value in asdict(result).items() if value is not None}
            # A replayed "done" is a fact. Anyone else's is a default, which an error overrides.
            if result.outcome == "done" and event.duration_ns is None:
                del fields["outcome"]
            self._engine.drafts.record(node, fields)
            self._engine.close(node, event.time_ns, event)
        self._keep_ended(event.id, node)

    def _keep_ended(self, scope_id: str, node: Node) -> None:
        """Remembers an ended scope for a while, since notes and scores may follow."""
        if node.handle is not None:  # Only its ids are needed now, and a span holds its content.
            node.handle = NonRecordingSpan(node.handle.get_span_context())
        self._ended[scope_id] = node
        if len(self._ended) > RECENT_SCOPES:
            self._ended.popitem(last=False)

    def _score(self, event: Scored, envelope: Envelope | None, source: str) -> None:
        scores = self._scores
        score = scores.checked(event.payload if type(event.payload) is Score else Score(name=""))
        if score is None:
            return
        event = self._engine.gate.metadata.payload(replace(event, payload=None))
        event = replace(event, payload=score)
        if event.unparented:
            scores.record_apart(
                event, source=source, trace_id=envelope.trace_id if envelope else None
            )
        elif (node := self._node(event.id)) is not None:
            scores.record_on(
                _as_recorded(target_of_scope(node), envelope, self._engine.gate),
                event,
                source=source,
            )
        elif envelope is not None:
            scores.record_on(scores.addressed(_address_in(envelope)), event, source=source)
        else:
            message = "%s for %s, which never started, gets a trace of its own"
            self.report(message, *self._about(event))
            scores.record_apart(replace(event, unparented="run_unknown"), source=source)


def _as_recorded(judged: ScoreTarget, envelope: Envelope | None, gate: Gate) -> ScoreTarget:
    """The score's target with the principal and the tenant that the envelope recorded.

    A late score may have been given under another identity than its scope had.
    """
    if envelope is None:
        return judged
    said = identity.admitted(_address_in(envelope).identity, gate)
    who = replace(judged.place.identity, principal=said.principal, tenant=said.tenant)
    return replace(judged, place=replace(judged.place, identity=who))


def _address_in(envelope: Envelope) -> Address:
    return Address(
        trace_id=envelope.trace_id,
        span_id=envelope.span_id,
        run_id=envelope.run_id,
        scope=envelope.scope,
        session_hash=envelope.session,
        principal=envelope.principal,
        tenant=envelope.tenant,
    )
