"""Posts each score once its span has been sent, and tries again while that can help."""

from __future__ import annotations

import threading
from hashlib import blake2b
from time import monotonic

import msgspec

from runspan import forks
from runspan.backends.server import Refused, Server, Verdict
from runspan.delivery.accounting import ScoreCarrier, Spans
from runspan.delivery.counts import Ledger, SinkError
from runspan.delivery.waiting import Wakeup
from runspan.delivery.worker import Worker
from runspan.engine.context import untraced
from runspan.events import Envelope, Scored
from runspan.export.transports import cause_of, public

MAX_WAITING = 10_000
PATIENCE_S = 600.0  # from a score's first try
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 30.0
_HURRIED_PAUSE_S = 0.5  # while someone waits for a flush
_JUDGES = {"llm": "LLM", "human": "HUMAN"}


class _Waiting(msgspec.Struct, eq=False, kw_only=True):
    verdict: Verdict
    run_id: str
    ledger: Ledger
    first_try: float | None = None
    last_try: float = 0.0
    pause_s: float = 0.0
    cause: str = "its span had not been sent"


class ScoreSink(ScoreCarrier):
    kinds = ("score",)
    tier = "minimal"
    capabilities = ("events",)

    def __init__(self, server: Server) -> None:
        self.name = f"{server.name} scores"
        super().__init__()
        self._server = server
        self._spans: dict[Ledger, Spans] = {}
        self._worker = Worker()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """What was waiting is the parent's to post."""
        self._waiting: dict[_Waiting, None] = {}
        self._lock = threading.RLock()
        self._due = Wakeup()
        self._scheduled = False
        self._sound = True  # whether every score has arrived since the last flush
        self._flushes = 0

    def _follow(self, ledger: Ledger, spans: Spans) -> None:
        self._spans[ledger] = spans

    def _accept(self, envelope: Envelope, ledger: Ledger) -> None:
        if not isinstance(envelope.event, Scored):
            ledger.delivered()
        elif len(self._waiting) >= MAX_WAITING:
            self._sound = False
            ledger.dropped(envelope.run_id, "queue_full")
        else:
            verdict = _verdict(envelope, envelope.event)
            with self._lock:
                self._waiting[_Waiting(verdict=verdict, run_id=envelope.run_id, ledger=ledger)] = (
                    None
                )
            self._schedule()

    def _schedule(self) -> None:
        with self._lock:
            idle = bool(self._waiting) and not self._scheduled
            self._scheduled |= idle
        if idle:
            self._worker.submit(self._post_after_a_pause)

    def _post_after_a_pause(self) -> None:
        self._due.wait(_FIRST_PAUSE_S)
        self._post_those_due()
        self._scheduled = False
        self._schedule()

    def flush(self) -> bool:
        """Waits for the scores whose spans have ended. False if one was lost."""
        awaited = self._unheld()
        self._flushes += 1
        self._due.wake()
        try:
            while any(score in self._waiting for score in awaited):
                Wakeup().wait(0.02)
        finally:
            self._flushes -= 1
        sound, self._sound = self._sound, True
        return sound

    def _give_up(self, ledger: Ledger) -> None:
        with self._lock:
            left = [score for score in self._waiting if score.ledger is ledger]
        for score in left:
            self._settle(score, arrived=False)
        self._spans.pop(ledger, None)

    def _unheld(self) -> list[_Waiting]:
        with self._lock:
            waiting = list(self._waiting)
        return [score for score in waiting if not self._is_held(score)]

    def _is_held(self, score: _Waiting) -> bool:
        spans = self._spans.get(score.ledger)
        return spans is not None and spans.is_open(score.verdict.span_id)

    def _post_those_due(self) -> None:
        longest = _HURRIED_PAUSE_S if self._flushes else _LONGEST_PAUSE_S
        now = monotonic()
        due = [s for s in self._unheld() if now >= s.last_try + min(s.pause_s, longest)]
        for ledger in {score.ledger for score in due if score.first_try is None}:
            if spans := self._spans.get(ledger):
                spans.send()
        unanswered: Refused | None = None
        for score in (score for score in due if score in self._waiting):
            # A server that has not answered one is not waited for once more for each.
            refusal = unanswered or self._try(score.verdict)
            if refusal is None:
                self._settle(score, arrived=True)
            else:
                unanswered = None if refusal.answered else refusal
                self._put_off(score, refusal)

    def _try(self, verdict: Verdict) -> Refused | None:
        try:
            with untraced():
                self._server.post(verdict)
        except Refused as refusal:
            return refusal
        except Exception as error:
            return Refused(cause_of(error), for_now=False)
        return None

    def _put_off(self, score: _Waiting, refusal: Refused) -> None:
        now = score.last_try = monotonic()
        score.first_try = score.first_try or now
        score.pause_s = min(2 * score.pause_s or _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        score.cause = str(refusal)
        if not refusal.for_now or now - score.first_try > PATIENCE_S:
            self._settle(score, arrived=False)

    def _settle(self, score: _Waiting, *, arrived: bool) -> None:
        with self._lock:
            if score not in self._waiting:
                return
            if arrived:
                score.ledger.delivered()
            else:
                self._sound = False
                where, name = public(self._server.api_url), score.verdict.name
                lost = SinkError(f"score {name!r} did not reach {where}: {score.cause}")
                score.ledger.dropped(score.run_id, "refused")
                score.ledger.failed(lost, score.run_id)
            self._waiting.pop(score, None)


def _verdict(envelope: Envelope, scored: Scored) -> Verdict:
    score, name = scored.payload, scored.payload.name
    about_the_span = scored.target_ref in (envelope.span_id, envelope.run_id, None)
    if not about_the_span and scored.target not in ("tool", "turn"):
        name = f"{name} ({scored.target_ref})"  # It judges a call whose span is no longer known.
    identity = msgspec.json.encode([envelope.trace_id, envelope.span_id, scored.time_ns, score])
    return Verdict(
        id=blake2b(identity, digest_size=16).hexdigest(),
        trace_id=envelope.trace_id,
        span_id=envelope.span_id,
        time_ns=envelope.time_ns,
        name=name,
        value=score.value,
        label=score.label,
        explanation=score.explanation and score.explanation.text,
        judge=_JUDGES.get(score.evaluator or "", "CODE"),
    )
