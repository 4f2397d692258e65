"""Puts a score on the span that it judges, or in a trace of its own if it cannot show that."""

from __future__ import annotations

from time import time_ns
from typing import Any

from msgspec.structs import replace

from runspan.events import Operation, Score, Scored
from runspan.faults import guarded
from runspan.otel import ids
from runspan.privacy.gate import hash_session
from runspan.runs import ANONYMOUS, Node, Place, Run, new_run, random_bits
from runspan.scopes import context, identity
from runspan.scopes.recorder import Recorder
from runspan.scopes.ref import Claims, Ref, claims_of

_UNPARENTED = {
    "run_unknown": "its run is not known here",
    "owner_unverified": "it does not show that the run is its own",
}


class Scores:
    def __init__(self, recorder: Recorder) -> None:
        self.report = recorder.report
        self._recorder = recorder

    @guarded("filing a score")
    def file(
        self, score: Score, target: Any, run_id: Any, call_id: Any, turn: Any, session: Any
    ) -> None:
        """`target` is a scope's node, a ref, a token or None."""
        recorder = self._recorder
        if (checked := self.checked(score)) is None:
            return
        run_id, call_id, session = (
            identity.text_of(name, value, recorder.gate)
            for name, value in (("run_id", run_id), ("call_id", call_id), ("session", session))
        )
        judged = self._judged(target, run_id, session)
        named = call_id or (None if turn is None else f"turn {turn}") or run_id
        scored = Scored("", checked, target_ref=named and recorder.gate.plain.name(named))
        if isinstance(judged, str):
            self.report("score %r gets a trace of its own: %s", checked.name, _UNPARENTED[judged])
            self.apart(replace(scored, unparented=judged), "score")
        else:
            self.on(self._narrowed(judged, call_id, turn), scored, "score")

    def checked(self, score: Score) -> Score | None:
        numbers = {f: getattr(score, f) for f in ("value", "threshold")}
        floats = {f: float(v) for f, v in numbers.items() if hasattr(type(v), "__float__")}
        score = self._recorder.gate.plain.payload(replace(score, **floats))
        if score.name and (score.value is not None or score.label):
            return score
        self.report("a score needs a name, and a finite value or a label; it is left out")
        return None

    def _judged(self, target: Any, run_id: str | None, session: str | None) -> Node | str:
        """The scope that was named, or the reason that there is none."""
        recorder = self._recorder
        if isinstance(target, Node):
            return target
        if target is not None:
            try:
                claims = (
                    claims_of(target, recorder.ref_key) if isinstance(target, Ref | str) else None
                )
            except ValueError:
                claims = None
            return self.claimed(claims) if claims else "owner_unverified"
        inside = context.owned_by(recorder, context.current()[1])
        if run_id is None:
            return inside.node if inside else "run_unknown"
        run = recorder.runs.get(run_id)
        if run is None or run.root is None:
            return "run_unknown"
        by_session = session is not None and hash_session(session) == run.session_hash
        if by_session or (inside and inside.node.run.id == run_id):
            return self._at(run, run.root)
        return "owner_unverified"

    def claimed(self, claims: Claims) -> Node:
        run = self._recorder.runs.get(claims.run_id)
        who = claims.identity
        if run is None or run.root is None or run.trace_hex != claims.trace_id:
            run = new_run(claims.run_id)
            run.trace_id, run.trace_hex = int(claims.trace_id, 16), claims.trace_id
            run.sampled = claims.sampled
            root_kind = None if claims.root_id else claims.scope
            run.root = Place(int(claims.root_id or claims.span_id, 16), root_kind, who)
        elif run.root.identity.session_hash == claims.session_hash:
            who = run.root.identity
        return self._at(run, Place(int(claims.span_id, 16), claims.scope, who))

    def _at(self, run: Run, place: Place) -> Node:
        """The open scope at that place, or one that stands for it."""
        node = self._recorder.open_nodes.get(place.span_id)
        if node is not None and node.run.trace_id == run.trace_id:
            return node
        return Node(
            place.kind or "", Operation(), None, run, None, None, place.identity, None, (), "", 0,
            place.span_id, ended=True,
        )  # fmt: skip

    def _narrowed(self, judged: Node, call_id: str | None, turn: Any) -> Node:
        run = judged.run
        if call_id is None and turn is None:
            return judged
        if call_id is not None:
            found = [run.places[call_id]] if call_id in run.places else []
        else:
            agent = judged if judged.kind == "dispatch" else judged.agent or judged
            own = run.places.get((agent.span_id, turn))
            turns = list(run.places.items())
            found = [own] if own else [i for k, i in turns if type(k) is tuple and k[1] == turn]
        if len(found) == 1:
            return self._at(run, Place(found[0], "tool" if call_id else "turn", judged.identity))
        # Never an event on the root, which would read as a judgement of the whole run.
        root = self._at(run, run.root) if run.root else judged
        return replace(root, ended=True, live=False)

    def on(self, judged: Node, scored: Scored, source: str) -> None:
        recorder, run = self._recorder, judged.run
        listeners = recorder.hub.listeners(judged)
        if not run.sampled and not listeners:
            return
        span_id = f"{judged.span_id:016x}"
        scored = self._gated(scored, run.now())
        target, target_ref = scored.target or judged.kind or None, scored.target_ref or span_id
        scored = replace(scored, id=span_id, target=target, target_ref=target_ref)
        if run.sampled and not self._as_event(judged, scored):
            parent = ids.stand_in(run.trace_id, judged.span_id, sampled=True)
            made = self._as_span(parent, judged.identity, scored, 0)
            scored = replace(scored, span_id=f"{made[1]:016x}" if made else None)
        about = replace(judged, source=source)
        recorder.hub.publish(listeners, about, scored, "score", "minimal", scored.time_ns or 0)

    def apart(self, scored: Scored, source: str, trace_id: int = 0) -> None:
        run = new_run()
        scored = self._gated(scored, time_ns())
        made = self._as_span(None, ANONYMOUS, scored, trace_id)
        run.trace_id, span_id = made or (random_bits(128), random_bits(64))
        run.trace_hex = f"{run.trace_id:032x}"
        about = replace(self._at(run, Place(span_id, None, ANONYMOUS)), source=source)
        scored = replace(scored, id=f"{span_id:016x}", span_id=f"{span_id:016x}")
        hub = self._recorder.hub
        hub.publish(hub.listeners(about), about, scored, "score", "minimal", scored.time_ns or 0)

    def _gated(self, scored: Scored, now: int) -> Scored:
        score = scored.payload
        explanation = self._recorder.gate.admit(score.explanation, "explanation", "score", {})
        score = replace(score, explanation=explanation)
        return replace(scored, payload=score, time_ns=scored.time_ns or now)

    @guarded("adding a score to a span")
    def _as_event(self, judged: Node, scored: Scored) -> bool:
        with self._recorder.lock:
            if judged.ended or judged.span is None or scored.span_id:
                return False
            return self._recorder.mapper.score_on(judged, scored, scored.time_ns or 0)

    @guarded("making a score's span")
    def _as_span(
        self, parent: Any, who: Any, scored: Scored, trace_id: int
    ) -> tuple[int, int] | None:
        token = ids.wanted.set((trace_id, int(scored.span_id or "0", 16)))
        try:
            span = self._recorder.mapper.score_under(parent, who, scored, scored.time_ns or 0)
        finally:
            ids.wanted.reset(token)
        made = span.get_span_context()
        return (made.trace_id, made.span_id) if made.is_valid and span is not parent else None
