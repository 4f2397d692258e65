"""Opens and closes scopes for every producer, and gives their events to the readers."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from runspan import forks
from runspan.delivery.hub import Hub
from runspan.engine import drafts, headlines, identity, totals
from runspan.engine.addresses import Address
from runspan.engine.context import SPAN_KEY
from runspan.engine.drafts import Drafts
from runspan.engine.nodes import Agent, Draft, Node
from runspan.engine.notes import Notes
from runspan.engine.origins import Origin
from runspan.engine.prices import Prices
from runspan.engine.runs import Run, Runs
from runspan.events import Attempt, Ended, Result, Started, Tool, Turn
from runspan.events.kinds import KINDS, Kind, Start
from runspan.events.place import ANONYMOUS, NOTHING_COUNTED, Counts, Place, is_drawn
from runspan.faults import guarded
from runspan.otel import foreign, ids
from runspan.otel import names as n
from runspan.otel.metrics import Metrics
from runspan.otel.spans import Mapper
from runspan.privacy.gate import Gate
from runspan.randomness import random_hex

_CONTENT_ONLY = frozenset({"input", "parent", "system", "tools"})
_NO_ANSWER = ("failed", "cancelled")
_OPTIONS = _CONTENT_ONLY | identity.OPTIONS | {"attributes", "labels", "sinks", "redact", "content"}


class Engine:
    def __init__(
        self,
        *,
        gate: Gate,
        drafts: Drafts,
        notes: Notes,
        mapper: Mapper,
        metrics: Metrics,
        hub: Hub,
        prices: Prices | None,
        sample_rate: float,
        ref_key: bytes | None,
        provider: Callable[[], object],
        scope_name: str,
    ) -> None:
        """`provider()` gives the tracer provider, which may be the global one and set later."""
        self.report = drafts.report
        self.gate = gate
        self.drafts = drafts
        self.notes = notes
        self.mapper = mapper
        self.metrics = metrics
        self.hub = hub
        self.prices = prices
        self.ref_key = ref_key
        self.runs = Runs()
        self._sample_rate = sample_rate
        self._provider, self._scope_name = provider, scope_name
        self._neighbours: Any = None
        self.after_fork()
        forks.watch(self)
        self._look_for_neighbours()

    def after_fork(self) -> None:
        """The scopes that were open are the parent's to end."""
        self.open_nodes: dict[str, Node] = {}
        self._dropped: deque[tuple[Node, int]] = deque()
        self.lock = self.notes.lock = threading.RLock()

    @guarded("starting a scope")
    def open(
        self,
        payload: Start,
        options: Mapping[str, Any],
        origin: Origin,
        source: str,
        given: Started | None = None,
    ) -> Node:
        """`given` is an event that brings its own time and ids."""
        if self._dropped:
            self.abandon_dropped()
        parent, context, address = origin
        kind = KINDS[payload.kind]
        payload = self.gate.plain.payload(payload)
        name = kind.name_field and getattr(payload, kind.name_field)
        if parent is None:
            node = self._root(kind, name, source, context, address, given)
        else:
            node = _child(kind, name, source, parent)
        if given is not None and given.time_ns:
            node.start_ns = given.time_ns
        attributes = None
        if not _CONTENT_ONLY.issuperset(options):
            attributes = self._apply(node, options)
        payload = self._counted(node, parent, payload, options)
        if given is None or not (given.span_id or given.trace_id):
            self._begin_span(node, parent, payload, attributes, context)
        else:
            with ids.asking_for(trace_id=given.trace_id, span_id=given.span_id):
                self._begin_span(node, parent, payload, attributes, context)
        place = node.place
        listeners = None
        if self.hub.channels or node.channels:
            listeners = self.hub.listeners(place, node.channels)
        node.live = node.span is not None or bool(listeners)
        node.started = Started(
            id=place.span_id,
            payload=payload,
            time_ns=node.start_ns,
            attributes=attributes,
            labels=place.labels,
            estimated=given is not None and given.estimated,
        )
        if node.live and options and (content := self.drafts.opening(node, options)):
            node.started = replace(node.started, **content)
        self._register(node, payload, address)
        if kind.model_call and (parent is None or context.get(SPAN_KEY) is not parent.handle):
            self._heed_span_above(node, context.get(SPAN_KEY))
        if listeners:
            event = _with_lineage(node, parent)
            self.hub.publish(listeners, place, event, f"{kind.name}.started", payload.tier)
        return node

    def _root(
        self,
        kind: Kind,
        name: str | None,
        source: str,
        context: Context,
        address: Address | None,
        given: Started | None,
    ) -> Node:
        self.metrics.look_for_provider()
        if self._neighbours is None:
            self._look_for_neighbours()
        who, labels = identity.bound_in(context, self)
        if address is None:
            run_id = (given and given.run_id) or random_hex(12)
            run = Run(id=run_id, sampled=is_drawn(run_id, self._sample_rate))
        else:
            run = Run(id=address.run_id, sampled=address.sampled)
            who = identity.over(who, identity.admitted(address.identity, self.gate))
        place = Place(
            kind=kind,
            run_id=run.id,
            name=name,
            source=source,
            identity=who,
            labels=labels,
            root=True,
            new_identity=True,
        )
        return Node(
            kind=kind,
            place=place,
            run=run,
            parent=None,
            agent=Agent(name=name if kind.agent else None),
            gate=self.gate,
            channels=(),
            start_ns=run.now(),
            draft=Draft(),
        )

    @guarded("watching other libraries' spans")
    def _look_for_neighbours(self) -> None:
        if hasattr(provider := self._provider(), "add_span_processor"):
            from runspan.engine import neighbours  # It loads the SDK.

            self._neighbours = False  # A provider that refuses is not asked again.
            self._neighbours = neighbours.on(provider, self, self._scope_name)

    def _heed_span_above(self, node: Node, span: Any) -> None:
        """Another library's span is directly above a model call, and may be of the same call."""
        attributes = getattr(span, "attributes", None)
        if attributes and foreign.is_model_call(attributes) and not foreign.is_ours(attributes):
            self.drafts.record(node, {"counted_elsewhere": True})
        if self._neighbours and span is not None:
            self._neighbours.counted_beneath(span)

    @guarded("reading a scope's options")
    def _apply(self, node: Node, options: Mapping[str, Any]) -> Any:
        """Sets what children inherit, and returns the span's attributes of the user's own."""
        plain = self.gate.plain
        for unknown in options.keys() - _OPTIONS:
            message = "a %s scope has no option %r; it is ignored"
            self.report(message, node.kind.name, plain.name(unknown))
        if options.get("content") is False:
            node.gate = node.gate.closed()
        if not identity.OPTIONS.isdisjoint(options):
            who = identity.identify(node.place.identity, options, self.gate)
            if who is not node.place.identity:
                node.place = replace(node.place, identity=who, new_identity=True)
                node.run.session_hash = node.run.session_hash or who.session_hash
        given = options.get("labels")
        if given is not None and (labels := plain.attributes(given, node.place.labels)):
            node.place = replace(node.place, labels=labels)
        if (sinks := options.get("sinks")) is not None:
            inherited = node.channels
            node.channels = self.hub.borrow([sinks] if callable(sinks) else sinks, inherited)
            node.own_channels = node.channels[len(inherited) :]
        if (attributes := options.get("attributes")) is not None:
            return plain.attributes(attributes, node.place.labels) or None
        return None

    def _counted(
        self, node: Node, parent: Node | None, payload: Start, options: Mapping[str, Any]
    ) -> Start:
        """Counts the scope among its agent's calls or its parent's tries, which may number it."""
        kind = node.kind
        if type(payload) is Tool:
            drafts.declare(node, payload, options.get("redact"))
            node.agent.tool_calls += 1
        elif kind.numbered:
            number = getattr(payload, "number")  # noqa: B009
            numbers = (parent or node).tally.numbers
            with self.lock:
                number = numbers[kind] = numbers.get(kind, 0) + 1 if number is None else number
            if type(payload) is Attempt and self.metrics.wanted:
                self.metrics.record("runspan.task.attempts", 1)
            return replace(payload, number=number)
        elif kind.model_call or kind.agent:
            with self.lock:
                totals.expect_spending(node)
                node.agent.model_calls += kind.generates
        return payload

    def _begin_span(
        self, node: Node, parent: Node | None, payload: Start, attributes: Any, context: Context
    ) -> None:
        run, place = node.run, node.place
        if parent is not None and not (run.traced and (run.sampled or parent.span is not None)):
            node.handle = parent.handle
            node.place = replace(place, span_id=ids.new_span_id())
            return
        above: Any = context.get(SPAN_KEY)
        begin: Callable[..., Any] = self.mapper.begin
        if parent is not None and above is parent.span is not None:
            parent_id = place.parent_span_id
        elif parent is None and self._stands_apart_from(above, run):
            begin, parent_id = self.mapper.begin_apart, None
        else:
            parent_id = ids.span_id_in(context)
        span: Any = None
        opening: dict[str, Any] = {}
        try:
            if parent is not None or run.sampled:
                opening = self.mapper.opening(node.kind, place, payload, attributes or place.labels)
                span = begin(node.kind, place, opening, context, node.start_ns)
        except Exception as error:
            self.report.crashed("starting a span", error)
        handle = ids.handle_of(span)
        own = handle.get_span_context()
        span_id = ids.span_hex(own.span_id)
        if own.span_id and span_id != parent_id:
            node.handle = handle
            node.span = span if span is not handle or span.is_recording() else None
            if parent is None:
                run.trace_id = ids.trace_hex(own.trace_id)
                run.sampled = own.trace_flags.sampled
        else:
            node.span = span if span is not handle else None
            span_id = _ids_of_our_own(node, context, is_root=parent is None)
        node.place = replace(
            place,
            trace_id=run.trace_id,
            span_id=span_id,
            parent_span_id=parent_id,
            sampled=run.sampled,
            opened_with=len(opening),
        )

    def _stands_apart_from(self, above: Any, run: Run) -> bool:
        if not (self.mapper.dialect.headline and self._neighbours):
            return False
        return headlines.stands_apart(above, run, self._neighbours.tops)

    def _register(self, node: Node, payload: Start, address: Address | None) -> None:
        run, place = node.run, node.place
        self.open_nodes[place.span_id] = node
        if place.root or node.kind.agent:
            node.agent.span_id = place.span_id
        if place.root:
            run.root = place if address is None else address.root_place(place.identity)
            run.session_hash = run.session_hash or place.identity.session_hash
            self.runs.opened(run)
            if self.mapper.dialect.needs_session and place.identity.conversation_id is None:
                self.report("run %s has no session=, so AgentCore will not find it", run.id)
        if type(payload) is Tool:
            if payload.call_id:
                run.remember(payload.call_id, place.span_id)
        elif type(payload) is Turn:
            run.remember((node.agent.span_id, payload.number), place.span_id)

    @guarded("naming a session")
    def name_session(self, node: Node, session: str) -> None:
        if node.place.identity.conversation_id is None:
            self._apply(node, {"session": session})
            named = {n.GEN_AI_CONVERSATION_ID: node.place.identity.conversation_id}
            self.drafts.record(node, {"attributes": named})

    def chunk(self, node: Node) -> None:
        """Times a piece of a streamed answer."""
        if node.ended or not node.kind.generates:
            return
        now, tally = node.run.now(), node.tally
        if tally.last_chunk_ns is None:
            drafts.first_chunk(node, max(now - node.start_ns, 0) / 1e9)
        elif self.metrics.wanted:
            seconds = max(now - tally.last_chunk_ns, 0) / 1e9
            self.metrics.chunk(node.kind, node.started, node.draft.result, seconds)
        tally.last_chunk_ns = now

    @guarded("ending a scope")
    def close(self, node: Node, time_ns: int | None = None, given: Ended | None = None) -> None:
        """`given` is the event of a producer. One with a duration is a replay, and so a fact."""
        if node.tallied is not None and node.tallied.last_words:
            self._hear_last_words(node.tallied.last_words)
        with self.lock:
            if node.ended:
                return
            node.ended = True
        if self._dropped:
            self.abandon_dropped()
        kind, started = node.kind, node.started
        self.open_nodes.pop(started.id, None)
        time_ns = max(time_ns or node.run.now(), node.start_ns)
        replayed = given is not None and given.duration_ns is not None
        result, counts = self.drafts.finished(node), NOTHING_COUNTED
        if kind.generates and result.outcome in _NO_ANSWER and not replayed:
            result = replace(result, finish_reason=result.finish_reason or ("error",))
        if node.tallied is not None or result.outcome == "rejected":
            self.notes.finish(node, time_ns)
        if kind.model_call or kind.agent or node.beneath or node.tallied or _has_usage(result):
            result, counts = self._added_up(node, result, replayed=replayed)
        if node.gate.content and self.mapper.dialect.headline:
            counts = headlines.noted(node, result, counts)
        if node.place.root:
            result = self._end_run(node.run, result)
        ended = Ended(
            id=started.id,
            payload=result,
            time_ns=time_ns,
            estimated=started.estimated or (given is not None and given.estimated is True),
            duration_ns=time_ns - node.start_ns,
        )
        self._give_to_readers(node, ended, counts)
        node.span = node.tallied = None
        self.drafts.forget(node)
        if node.gate.content:
            node.started = replace(started, input=None, system=None, tools=None)
            if node.agent.span_id == started.id:
                node.agent.history = None

    def _hear_last_words(self, waiting: list[Callable[[], object]]) -> None:
        while waiting:
            try:
                waiting.pop()()
            except Exception as error:
                self.report.crashed("ending a step", error)

    def _added_up(self, node: Node, result: Result, *, replayed: bool) -> tuple[Result, Counts]:
        tally, prices = node.tallied, self.prices
        if tally is not None:
            with self.lock:
                result = totals.with_reports(node, result)
        if prices is not None and node.kind.model_call and (node.live or self.metrics.wanted):
            result = self._priced(node, result, prices) or result
        with self.lock:
            result, states_tokens = totals.add_up(
                node, result, replayed=replayed, pricing=prices is not None
            )
        return result, Counts(
            states_tokens=states_tokens,
            beneath=node.beneath.usage if node.beneath else None,
            model_calls=node.agent.model_calls,
            tool_calls=node.agent.tool_calls,
            omitted_events=tally.omitted_events if tally else 0,
            findings=tally.findings if tally else None,
        )

    @guarded("pricing a model call")
    def _priced(self, node: Node, result: Result, prices: Prices) -> Result:
        return totals.priced(node, result, prices)

    def _end_run(self, run: Run, result: Result) -> Result:
        with self.lock:
            self.runs.ended(run)
        if run.warning_repeats:
            return replace(result, warning_repeats=run.warning_repeats)
        return result

    def _give_to_readers(self, node: Node, ended: Ended, counts: Counts) -> None:
        kind, place, started = node.kind, node.place, node.started
        if node.span is not None:
            try:
                written = self.mapper.end(node.span, kind, place, started, ended, counts)
                if place.root and node.run.top_span is not None:
                    top_span, node.run.top_span = node.run.top_span, None
                    self.mapper.lift(written, top_span)
            except Exception as error:
                self.report.crashed("ending a span", error)
        if self.metrics.wanted:
            self.metrics.ended(kind, place, started, ended, counts)
        if self.hub.channels or node.channels:
            if listeners := self.hub.listeners(place, node.channels):
                tier = started.payload.tier
                self.hub.publish(listeners, place, ended, f"{kind.name}.ended", tier)
            self.hub.give_back(node.own_channels)

    def dropped(self, node: Node) -> None:
        """Nobody can end this scope now. A finaliser may run anywhere, so it is only noted."""
        if self.open_nodes.get(node.place.span_id) is node:
            self._dropped.append((node, node.run.now()))

    def abandon_dropped(self) -> None:
        with self.lock:
            dropped, self._dropped = self._dropped, deque()
        for node, time_ns in sorted(dropped, key=lambda pair: -pair[0].start_ns):
            self.abandon([node], time_ns)

    def abandon_all(self) -> None:
        self.abandon_dropped()
        self.abandon(self.open_nodes.values())

    def abandon(self, nodes: Iterable[Node], time_ns: int | None = None) -> None:
        """Ends those that are still open. `nodes` has parents first, and they end last."""
        for node in reversed(list(nodes)):
            if not node.ended:
                drafts.conclude(node, "abandoned")
                self.close(node, time_ns)


def _child(kind: Kind, name: str | None, source: str, parent: Node) -> Node:
    above, run = parent.place, parent.run
    place = Place(
        kind=kind,
        run_id=run.id,
        name=name,
        source=source,
        identity=above.identity,
        labels=above.labels,
        agent=parent.agent.name,
        trace_id=run.trace_id,
        parent_span_id=above.span_id,
        sampled=run.sampled,
    )
    if parent.parent is not None and parent.parent.ended:
        parent.open_parent()
    return Node(
        kind=kind,
        place=place,
        run=run,
        parent=parent,
        agent=Agent(name=name) if kind.agent else parent.agent,
        gate=parent.gate,
        channels=parent.channels,
        start_ns=run.now(),
        draft=Draft(),
    )


def _ids_of_our_own(node: Node, context: Context, *, is_root: bool) -> str:
    """There is no SDK, it failed, or the run is not sampled. Returns the span id."""
    run, span_id, above = node.run, ids.new_span_id(), get_current_span(context)
    if not is_root:
        node.handle = above
        return span_id
    inherited = above.get_span_context().trace_id
    run.trace_id = ids.trace_hex(inherited) if inherited else ids.new_trace_id()
    run.traced = node.span is not None
    if not run.sampled:
        node.handle = ids.stand_in(run.trace_id, span_id, sampled=False)
    return span_id


def _has_usage(result: Result) -> bool:
    return result.usage is not None or result.total is not None


def _with_lineage(node: Node, parent: Node | None) -> Started:
    """`Started` as a sink gets it, which is all that a replay has to rebuild the place from."""
    place = node.place
    who = place.identity if place.new_identity else ANONYMOUS
    return replace(
        node.started,
        parent_id=parent.place.span_id if parent else None,
        conversation_id=who.conversation_id,
        principal=who.principal,
        tenant=who.tenant,
        run_id=None if parent else place.run_id,
    )
