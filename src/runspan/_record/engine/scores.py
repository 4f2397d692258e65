"""Puts a score on the span that it judges, or in a trace of its own if that span is unknown."""

from __future__ import annotations

from hashlib import blake2b
from time import time_ns
from typing import Any, Literal

import msgspec
from msgspec.structs import replace
from opentelemetry.trace import Span, SpanContext

from runspan._core.conventions import ids
from runspan._core.events import Score, Scored, kinds
from runspan._core.events.payload import FrozenDict
from runspan._core.events.place import Identity, Place
from runspan._core.faults import guarded
from runspan._core.privacy.gate import hash_session
from runspan._core.randomness import random_hex
from runspan._record.engine import bindings, context, identity
from runspan._record.engine.addresses import Address
from runspan._record.engine.engine import Engine
from runspan._record.engine.nodes import Node
from runspan._record.engine.runs import LiveRun
from runspan._record.mapping.spans import IMPORTANT_EVENTS
from runspan._send.queue.exits import process
from runspan._send.queue.ledger import Ledger

Unparented = Literal["run_unknown", "owner_unverified"]

_WHY_UNPARENTED = {
    "run_unknown": "its run is not known here",
    "owner_unverified": "it does not show that the run is its own",
}


class ScoreTarget(msgspec.Struct, frozen=True, kw_only=True):
    """The span that a score is about. `node` is its scope, if that is at hand."""

    run: LiveRun
    place: Place
    node: Node | None = None


def target_of_scope(node: Node) -> ScoreTarget:
    return ScoreTarget(run=node.run, place=node.place, node=node)


class Scores:
    """Finds the span that each score judges, and records the score there."""

    def __init__(self, engine: Engine) -> None:
        self.report = engine.report
        self.ledger = Ledger("scores", engine.report)
        self._engine = engine

    @guarded("filing a score")
    def file(
        self,
        score: Score,
        target: ScoreTarget | Unparented | None,
        *,
        run_id: Any = None,
        call_id: Any = None,
        turn: Any = None,
        session: Any = None,
    ) -> None:
        """Records a score from `Telemetry.score`, which describes the arguments."""
        if (checked := self.checked(score)) is None:
            return
        gate = self._engine.gate
        run_id = identity.text_of("run_id", run_id, gate)
        call_id = identity.text_of("call_id", call_id, gate)
        session = identity.text_of("session", session, gate)
        judged = target or self._implied(run_id, session)
        named = call_id or (None if turn is None else f"turn {turn}") or run_id
        scored = Scored(id="", payload=checked, target_ref=named and gate.metadata.name(named))
        if isinstance(judged, ScoreTarget):
            self.record_on(self._narrowed(judged, call_id, turn), scored, source="score")
        else:
            why = _WHY_UNPARENTED[judged]
            self.report("score %r gets a trace of its own: %s", checked.name, why)
            self.record_apart(replace(scored, unparented=judged), source="score")

    def checked(self, score: Score) -> Score | None:
        """The score with valid fields, or None after a report if it has no name or no value."""
        numbers = {f: getattr(score, f) for f in ("value", "threshold")}
        floats = {f: float(v) for f, v in numbers.items() if hasattr(type(v), "__float__")}
        gate = self._engine.gate
        by = identity.text_of("by", score.by, gate)
        score = gate.metadata.payload(replace(score, by=None, **floats))
        if score.name and (score.value is not None or score.label):
            return replace(score, by=gate.identity(by)) if by else score
        self.report("a score needs a name, and a finite value or a label; it is left out")
        return None

    def _implied(self, run_id: str | None, session: str | None) -> ScoreTarget | Unparented:
        """The target of a score that names at most a run: that run, or the current scope."""
        inside = context.current_node(self._engine)
        if run_id is None:
            return target_of_scope(inside) if inside else "run_unknown"
        run = self._engine.runs.get(run_id)
        if run is None or run.root is None:
            return "run_unknown"
        by_session = session is not None and hash_session(session) == run.session_hash
        if by_session or (inside and inside.run.id == run_id):
            return self._at(run, run.root)
        return "owner_unverified"

    def addressed(self, address: Address) -> ScoreTarget:
        """The target at a token's address, with what this process still knows of its run."""
        run = self._engine.runs.get(address.run_id)
        who = identity.admitted(address.identity, self._engine.gate)
        if run is None or run.root is None or run.trace_id != address.trace_id:
            run = LiveRun(
                id=address.run_id,
                sampled=address.sampled,
                trace_id=address.trace_id,
                root=address.root_place(who),
            )
        elif run.root.identity.session_hash == address.session_hash:
            who = identity.over(who, run.root.identity)
        return self._at(run, replace(address.place(who), sampled=run.sampled))

    def _at(self, run: LiveRun, place: Place) -> ScoreTarget:
        node = self._engine.open_nodes.get(place.span_id)
        if node is not None and node.run.trace_id == run.trace_id:
            return target_of_scope(node)
        return ScoreTarget(run=run, place=place)

    def _narrowed(self, judged: ScoreTarget, call_id: str | None, turn: Any) -> ScoreTarget:
        """The tool call or the turn within the target, or the run's root if it is unknown."""
        run = judged.run
        if call_id is None and turn is None:
            return judged
        if call_id is not None:
            kind, span_id = kinds.TOOL, run.span_ids.get(call_id)
        else:
            kind, span_id = kinds.TURN, _turn_id(judged, turn)
        if span_id is None:
            # Never an event on the root, which would read as a judgement of the whole run.
            return ScoreTarget(run=run, place=run.root or judged.place)
        place = replace(
            judged.place, kind=kind, name=None, span_id=span_id, parent_span_id=None, root=False
        )
        return self._at(run, place)

    def record_on(self, judged: ScoreTarget, scored: Scored, *, source: str) -> None:
        """Records the score on a known span: as an event if it is open, or else beneath it."""
        hub, run, place = self._engine.hub, judged.run, judged.place
        if judged.node is None or judged.node.ended:
            place = replace(place, labels=place.labels or (run.root or place).labels)
            place, scored = self._as_bound(place, scored)
        self._measure(place, scored)
        listeners = hub.listeners(place, judged.node.channels if judged.node else ())
        if not run.sampled:
            self.ledger.note_unsampled_scores(1)
            if not listeners:
                return
        scored = replace(
            self._gated(scored, run.now()),
            id=place.span_id,
            target=scored.target or (place.kind.name if place.kind else None),
            target_ref=scored.target_ref or place.span_id,
        )
        if run.sampled and not self._as_event(judged.node, scored):
            parent = ids.parent_with_ids(run.trace_id, place.span_id, sampled=True)
            if any(channel.carries_scores for channel in listeners):
                self._as_record(parent, scored)  # A late span would make the run look slower.
            else:
                made = self._as_span(parent, place.identity, scored, trace_id=None)
                scored = replace(scored, span_id=ids.span_hex(made.span_id) if made else None)
        hub.publish(listeners, replace(place, source=source), scored, "score", "minimal")

    def record_apart(self, scored: Scored, *, source: str, trace_id: str | None = None) -> None:
        """Records the score in a trace of its own."""
        hub, scored = self._engine.hub, self._gated(scored, time_ns())
        place = Place(
            kind=None,
            run_id=random_hex(12),
            source=source,
            root=True,
            trace_id=random_hex(16),
            span_id=random_hex(8),
        )
        place, scored = self._as_bound(place, scored)
        if made := self._as_span(None, place.identity, scored, trace_id=trace_id):
            trace_id, span_id = ids.trace_hex(made.trace_id), ids.span_hex(made.span_id)
            place = replace(place, trace_id=trace_id, span_id=span_id)
        scored = replace(scored, id=place.span_id, span_id=place.span_id)
        self._measure(place, scored)
        hub.publish(hub.listeners(place, ()), place, scored, "score", "minimal")

    def _as_bound(self, place: Place, scored: Scored) -> tuple[Place, Scored]:
        """Gives a late score the identity and labels of the current `bind`, where it has none."""
        bound = bindings.bound_in(context.current()[0], self._engine)
        who, labels = bound.identity, bound.labels
        if scored.labels:  # It is being replayed.
            labels = self._engine.gate.metadata.attributes(scored.labels, labels)
        place = replace(
            place,
            identity=identity.over(replace(who, conversation_id=None), place.identity),
            labels={**labels, **(place.labels or {})} if labels else place.labels,
        )
        return place, replace(scored, labels=labels and FrozenDict(labels))

    def _measure(self, place: Place, scored: Scored) -> None:
        process.note_recording()
        metrics = self._engine.metrics
        metrics.look_for_provider()
        if metrics.wanted:
            metrics.scored(place, scored.payload)

    def _gated(self, scored: Scored, now: int) -> Scored:
        explanation = self._engine.gate.admit(scored.payload.explanation, "explanation")
        score = replace(scored.payload, explanation=explanation)
        return replace(scored, payload=score, time_ns=scored.time_ns or now)

    @guarded("adding a score to a span")
    def _as_event(self, node: Node | None, scored: Scored) -> bool:
        """Adds the score as an event of the judged span. False if that is closed or full."""
        with self._engine.lock:
            if node is None or node.ended or node.span is None or scored.span_id:
                return False
            if node.tally.span_events >= IMPORTANT_EVENTS:
                return False
            node.tally.span_events += 1
            self._engine.mapper.score_on(node.span, scored)
            return True

    @guarded("logging a score")
    def _as_record(self, judged: Span, scored: Scored) -> None:
        self._engine.mapper.log_score(judged, scored)

    @guarded("making a score's span")
    def _as_span(
        self, parent: Span | None, who: Identity, scored: Scored, *, trace_id: str | None
    ) -> SpanContext | None:
        """Makes a span for the score, and returns its ids, or None if no SDK made one."""
        with ids.ChosenIds(trace_id=trace_id, span_id=scored.span_id or _derived_id(scored)):
            span = self._engine.mapper.score_under(parent, who, scored)
        made = span.get_span_context()
        return made if made.is_valid and span is not parent else None


def _turn_id(judged: ScoreTarget, number: Any) -> str | None:
    """The judged agent's turn of that number, or else the only one in the run."""
    span_ids = judged.run.span_ids
    agent_id = judged.node.agent.span_id if judged.node else judged.place.span_id
    if own := span_ids.get((agent_id, number)):
        return own
    found = [i for key, i in list(span_ids.items()) if type(key) is tuple and key[1] == number]
    return found[0] if len(found) == 1 else None


def _derived_id(scored: Scored) -> str:
    """An id that follows from the score, so that every replay of it gives the same span."""
    return blake2b(msgspec.json.encode(scored), digest_size=8).hexdigest()
