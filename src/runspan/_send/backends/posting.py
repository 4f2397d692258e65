"""Posts scores once their spans have been sent."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from hashlib import blake2b
from typing import Literal

import msgspec

from runspan._core.events import Envelope, Scored
from runspan._core.events.place import Place
from runspan._send.backends.server import NotStored, OutgoingScore, Server, server_of
from runspan._send.delivery.buffered import MAX_BUFFERED_BYTES, BufferedSink, Spans
from runspan._send.delivery.settings import Sink
from runspan._send.otlp import keep_rules
from runspan._send.otlp.addresses import public
from runspan._send.otlp.tail_sampling import TailSampler
from runspan._send.queue.items import Batching, Item, Receipt, Refused
from runspan._send.queue.ledger import Ledger

_KINDS = {"llm": "LLM", "human": "HUMAN"}
_REMEMBERED = 50_000
_MAY_BE_ONE_SCORE = (400, 422)  # A server refuses a whole list for one score that it dislikes.
_decode = msgspec.json.Decoder(OutgoingScore).decode


class ScoreSink(BufferedSink):
    """A sink that posts each score to a back end's API, after the judged span has been sent.

    `shares_spans` says that the provider has other exporters, which need a late score as a span.
    With a `sampler`, a score is posted only if its trace is kept.
    """

    kinds = ("score",)
    tier = "minimal"

    def __init__(
        self, server: Server, *, shares_spans: bool, sampler: TailSampler | None = None
    ) -> None:
        self._sampler = sampler
        self.name = f"{server.name} scores"
        self._batching = Batching(bytes=750_000, queue_bytes=MAX_BUFFERED_BYTES)
        self._replaces_score_spans = not shares_spans
        self._server, self._is_off = server, server.is_switched_off()
        self._spans: dict[Ledger, Spans] = {}
        self._newest_ns: OrderedDict[str, int] = OrderedDict()  # by the score's id
        super().__init__()
        self._outbox.most_items = server.scores_per_request

    def _attached(self, ledger: Ledger, spans: Spans) -> None:
        ledger.what, ledger.where = "scores", public(self._server.api_url)
        self._spans[ledger] = spans

    def _accept(self, envelope: Envelope, ledger: Ledger) -> None:
        """Queues a score.

        Under tail sampling a score waits with its trace, and counts only once it may leave.
        """
        accept = super()._accept
        if self._sampler is None or not isinstance(scored := envelope.event, Scored):
            accept(envelope, ledger)
            return

        def post() -> None:
            ledger.emitted += 1
            accept(envelope, ledger)

        ledger.emitted -= 1
        passes = keep_rules.passes(scored.payload.value, scored.payload.threshold)
        self._sampler.offer_score(int(envelope.trace_id, 16), post, passes)

    def _encode(self, envelope: Envelope) -> bytes | None:
        if self._is_off or not isinstance(envelope.event, Scored):
            return None
        roots = (spans.root_of(envelope.run_id) for spans in list(self._spans.values()))
        root = next(filter(None, roots), None)
        return msgspec.json.encode(_outgoing(envelope, envelope.event, root, self._server))

    def _send(self, batch: list[Item]) -> Receipt:
        """Posts a batch, but holds back the scores of spans that are still open."""
        outgoing = self._not_replaced({item: _decode(item.data) for item in batch})
        held = [item for item in outgoing if self._is_span_open(item, outgoing[item])]
        for item in held:
            del outgoing[item]
        for ledger in {item.ledger for item in outgoing} & self._spans.keys():
            self._spans[ledger].send()
        try:
            return msgspec.structs.replace(self._post(outgoing), not_sent=held)
        finally:
            # An older server may have lowered it.
            self._outbox.most_items = self._server.scores_per_request

    def _not_replaced(self, outgoing: dict[Item, OutgoingScore]) -> dict[Item, OutgoingScore]:
        """Keeps only the newest score with each id, so a delayed one overwrites none."""
        newest, last = self._newest_ns, {}
        for item, given in outgoing.items():
            if given.time_ns >= newest.get(given.id, 0):
                newest[given.id], last[given.id] = given.time_ns, item
                newest.move_to_end(given.id)
        while len(newest) > _REMEMBERED:
            newest.popitem(last=False)
        return {item: outgoing[item] for item in last.values()}

    def _is_span_open(self, item: Item, given: OutgoingScore) -> bool:
        spans = self._spans.get(item.ledger)
        return spans is not None and spans.is_open(given.span_id)

    def _post(self, outgoing: dict[Item, OutgoingScore]) -> Receipt:
        """Posts scores, and halves a refused batch until the scores at fault are found.

        A score keeps its id, so it is harmless to send part of a batch again.
        """
        if not (items := list(outgoing)):
            return Receipt()
        try:
            rejected = self._server.post(list(outgoing.values()))
            return Receipt(refused=items[: rejected or 0], cause="it rejected them")
        except Refused as refusal:
            failure = refusal

        if len(items) == 1:
            cause = f"{failure}, for {outgoing[items[0]].name!r}"
            if isinstance(failure, NotStored):
                return Receipt(retry_later=items, cause=cause)
            return Receipt(refused=items, cause=cause)
        if isinstance(failure, NotStored):
            if named := [item for item in items if outgoing[item].span_id in failure.said]:
                rest = {item: outgoing[item] for item in items if item not in named}
                return _joined(Receipt(retry_later=named, cause=str(failure)), self._post(rest))
        elif failure.status not in _MAY_BE_ONE_SCORE:
            raise failure
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return _joined(*(self._post({item: outgoing[item] for item in half}) for half in halves))


def _joined(one: Receipt, other: Receipt) -> Receipt:
    """One receipt for both halves of a batch."""
    return Receipt(
        refused=[*one.refused, *other.refused],
        retry_later=[*one.retry_later, *other.retry_later],
        cause=one.cause if one.refused or (one.retry_later and not other.refused) else other.cause,
    )


def _outgoing(
    envelope: Envelope, scored: Scored, root: Place | None, server: Server
) -> OutgoingScore:
    """Turns a score's event into what the server posts.

    `root` is the top of the judged run, if that ran here lately.
    """
    score, name = scored.payload, scored.payload.name
    about_the_span = scored.target_ref in (envelope.span_id, envelope.run_id, None)
    if not about_the_span and scored.target not in ("tool", "turn"):
        name = f"{name} ({scored.target_ref})"  # It judges a call whose span is no longer known.
    place = [envelope.trace_id, envelope.span_id]
    if score.session is not None:
        place = [score.session] if server.has_session_scores else [*place, score.session]
    identity = msgspec.json.encode([*place, name, score.by])
    return OutgoingScore(
        id=blake2b(identity, digest_size=16).hexdigest(),
        trace_id=envelope.trace_id,
        span_id=envelope.span_id,
        time_ns=envelope.time_ns,
        name=name,
        value=score.value,
        label=score.label,
        explanation=score.explanation and score.explanation.text,
        kind=_KINDS.get(score.evaluator or "", "CODE"),
        by=score.by,
        judge=score.judge,
        judge_version=score.judge_version,
        session=score.session,
        scope=envelope.scope,
        may_be_nested_top=envelope.root and (root is None or root.parent_span_id is not None),
        may_be_old=root is None,
    )


def scores(
    name: Literal["phoenix", "mlflow", "langfuse"],
    *,
    endpoint: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Sink:
    """A sink that files each score on its span in that back end, through the back end's own API.

    It is for a `Telemetry` on a provider of your own that sends there. The address and the keys
    come from the back end's usual environment variables unless they are given. The provider's
    exporters still get each late score as a span.
    """

    return ScoreSink(server_of(name, {"endpoint": endpoint, "headers": headers}), shares_spans=True)
