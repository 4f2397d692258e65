"""Opens and closes scopes for every producer, and gives their events to the readers."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from opentelemetry.context import Context
from opentelemetry.trace import Span, get_current_span

from runspan._core import forks
from runspan._core.conventions import ids
from runspan._core.conventions import names as n
from runspan._core.events import Attempt, Ended, Result, Started, Tool, Turn
from runspan._core.events.kinds import KINDS, Kind, Start
from runspan._core.events.place import ANONYMOUS, NOTHING_COUNTED, Counts, Place, is_in_sample
from runspan._core.events.same_call import ObservedCall, counts_of
from runspan._core.faults import GuardedBlock, guarded
from runspan._core.keep import keep_trace
from runspan._core.privacy.gate import Gate
from runspan._core.randomness import random_hex
from runspan._record.engine import bindings, drafts, identity, model_calls, tool_calls, totals
from runspan._record.engine.addresses import Address
from runspan._record.engine.drafts import Drafts
from runspan._record.engine.endings import endings, may_be_in_finaliser
from runspan._record.engine.inheritance import SPAN_KEY
from runspan._record.engine.nodes import Agent, Draft, Node
from runspan._record.engine.notes import Notes
from runspan._record.engine.origins import Origin
from runspan._record.engine.prices import Prices
from runspan._record.engine.runs import LiveRun, LiveRuns
from runspan._record.engine.state import EngineState
from runspan._record.mapping.metrics import Metrics
from runspan._record.mapping.spans import Mapper
from runspan._send.delivery.hub import Hub
from runspan._send.queue.exits import process
from runspan._send.queue.worker import in_background

if TYPE_CHECKING:
    from runspan._record.engine.foreign_spans import ForeignSpanProcessor

_STUCK_S = 1.0
_CONTENT_ONLY = frozenset({"input", "parent", "system", "tools"})
_NO_ANSWER = ("failed", "cancelled")
_OPTIONS = _CONTENT_ONLY | identity.OPTIONS | {"attributes", "labels", "sinks", "redact", "content"}


class Engine(EngineState):
    """Opens and closes the scopes of one `Telemetry`. All that records goes through it."""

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
        self.runs = LiveRuns()
        self._sample_rate = sample_rate
        self._provider, self._scope_name = provider, scope_name
        self._foreign_spans: ForeignSpanProcessor | None = None
        self._has_provider = False
        self.after_fork()
        forks.watch(self)
        self._watch_foreign_spans()

    def after_fork(self) -> None:
        """Forgets the open scopes, because the parent process will end them."""
        self.open_nodes = {}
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
        holder: object = None,
    ) -> Node:
        """Opens a scope: makes its node, begins its span, and publishes `Started`.

        Args:
            payload: says what kind of scope it is.
            options: the keyword arguments of the scope, such as `input` and `session`.
            origin: where the scope goes.
            source: names what made the scope, such as an integration.
            given: the producer's event, if that brings its own time and ids.
            holder: the only object that can end the scope. If that is garbage collected first,
                the scope is abandoned.
        """
        if not process.has_recorded:
            process.note_recording()
        if endings.pending:
            endings.run()
        parent, context, address = origin
        kind = KINDS[payload.kind]
        payload = self.gate.metadata.payload(payload)
        name = kind.name_field and getattr(payload, kind.name_field)
        if parent is None:
            node = self._root(kind, name, source, context, address, given)
        else:
            node = _child(kind, name, source, parent)
        if given is not None and given.time_ns:
            node.start_ns = given.time_ns
        attributes = None
        if not _CONTENT_ONLY.issuperset(options):
            attributes = self._apply_options(node, options)
        payload = self._count_and_number(node, parent, payload, options)
        if given is None or not (given.span_id or given.trace_id):
            self._begin_span(node, parent, payload, attributes, context)
        else:
            with ids.ChosenIds(trace_id=given.trace_id, span_id=given.span_id):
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
        if holder is not None:
            node.holder = weakref.ref(holder, partial(self.dropped, node))
        if kind.model_call and (parent is None or context.get(SPAN_KEY) is not parent.handle):
            self._under_foreign_span(node, get_current_span(context))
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
        """The node of a run's top scope. An `address` continues a run that began elsewhere."""
        self.metrics.look_for_provider()
        if not self._has_provider:
            self._watch_foreign_spans()
        bound = bindings.bound_in(context, self)
        who, labels = bound.identity, bound.labels
        if address is None:
            run_id = (given and given.run_id) or random_hex(12)
            run = LiveRun(id=run_id, sampled=is_in_sample(run_id, self._sample_rate))
        else:
            run = LiveRun(id=address.run_id, sampled=address.sampled)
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
    def _watch_foreign_spans(self) -> None:
        """Adds our span processor to the provider, once there is one of the SDK."""
        if hasattr(provider := self._provider(), "add_span_processor"):
            from runspan._record.engine import foreign_spans  # It loads the SDK.

            self._has_provider = True  # One that refuses is not asked again.
            self._foreign_spans = foreign_spans.ForeignSpanProcessor.on(provider)
            self._foreign_spans.serve(self, self._scope_name)
            self.mapper.dialect.watch(provider)

    def _under_foreign_span(self, node: Node, span: Span) -> None:
        """Notes that a model call has begun under another library's span."""
        model_calls.meet_foreign_span(node, getattr(span, "attributes", None))
        if self._foreign_spans is not None:
            self._foreign_spans.counted_beneath(span, node)

    @guarded("reading a scope's options")
    def _apply_options(self, node: Node, options: Mapping[str, Any]) -> Any:
        """Applies a scope's options to its node, and returns the user's own span attributes."""
        metadata = self.gate.metadata
        for unknown in options.keys() - _OPTIONS:
            message = "a %s scope has no option %r; it is ignored"
            self.report(message, node.kind.name, metadata.name(unknown))
        if options.get("content") is False:
            node.gate = node.gate.closed()
        if not identity.OPTIONS.isdisjoint(options):
            who = identity.identify(node.place.identity, options, self.gate)
            if who is not node.place.identity:
                node.place = replace(node.place, identity=who, new_identity=True)
                node.run.session_hash = node.run.session_hash or who.session_hash
        given = options.get("labels")
        if given is not None and (labels := metadata.attributes(given, node.place.labels)):
            node.place = replace(node.place, labels=labels)
        if (sinks := options.get("sinks")) is not None:
            inherited = node.channels
            node.channels = self.hub.attach_scoped([sinks] if callable(sinks) else sinks, inherited)
            node.own_channels = node.channels[len(inherited) :]
        if (attributes := options.get("attributes")) is not None:
            return metadata.attributes(attributes, node.place.labels) or None
        return None

    def _count_and_number(
        self, node: Node, parent: Node | None, payload: Start, options: Mapping[str, Any]
    ) -> Start:
        """Counts the scope among its agent's calls, or numbers it if it is an attempt or a turn."""
        kind = node.kind
        if type(payload) is Tool:
            tool_calls.begin(node, payload, options.get("redact"))
        elif kind.numbered:
            number = getattr(payload, "number")  # noqa: B009
            numbers = (parent or node).tally.numbers
            with self.lock:
                if number is None:
                    number = numbers.get(kind, 0) + 1
                numbers[kind] = number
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
        """Begins the scope's span, and writes its ids to the node's place.

        A scope that gets no span, as in a run that is not sampled, still gets ids for its sinks.
        """
        run, place = node.run, node.place
        if parent is not None and not (run.traced and (run.sampled or parent.span is not None)):
            node.handle = parent.handle
            node.place = replace(place, span_id=ids.new_span_id())
            return
        is_directly_beneath = (
            parent is not None and context.get(SPAN_KEY) is parent.span is not None
        )
        parent_id = place.parent_span_id if is_directly_beneath else ids.span_id_in(context)
        span: Any = None
        opening: dict[str, Any] = {}
        try:
            if parent is not None or run.sampled:
                opening = self.mapper.opening(node.kind, place, payload, attributes or place.labels)
                span = self.mapper.begin(node.kind, place, opening, context, node.start_ns)
        except Exception as error:
            self.report.crashed("starting a span", error)
        handle = ids.as_api_span(span)
        own = handle.get_span_context()
        span_id = ids.span_hex(own.span_id)
        if own.span_id and span_id != parent_id:
            node.handle = handle
            node.span = span if span is not handle or span.is_recording() else None
            if parent is None:
                run.trace_id = ids.trace_hex(own.trace_id)
                run.sampled = own.trace_flags.sampled
                parent_id = parent_id if getattr(span, "parent", True) else None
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

    def _register(self, node: Node, payload: Start, address: Address | None) -> None:
        """Makes the open scope findable by its span id, call id, turn number and run id."""
        run, place = node.run, node.place
        self.open_nodes[place.span_id] = node
        if place.root or node.kind.agent:
            node.agent.span_id = place.span_id
        if place.root:
            run.root = place if address is None else address.root_place(place.identity)
            run.session_hash = run.session_hash or place.identity.session_hash
            self.runs.opened(run)
            if address is not None and address.has_paused:
                keep_trace(run.trace_id)
            if self.mapper.dialect.needs_session and place.identity.conversation_id is None:
                self.report("run %s has no session=, so AgentCore will not find it", run.id)
        if type(payload) is Tool:
            if payload.call_id:
                run.remember(payload.call_id, place.span_id)
        elif type(payload) is Turn:
            run.remember((node.agent.span_id, payload.number), place.span_id)

    @guarded("naming a session")
    def name_session(self, node: Node, session: str) -> None:
        """Gives a session to an open scope that has none."""
        if node.place.identity.conversation_id is None:
            self._apply_options(node, {"session": session})
            named = {n.GEN_AI_CONVERSATION_ID: node.place.identity.conversation_id}
            self.drafts.record(node, {"attributes": named})

    @guarded("ending a scope")
    def close(self, node: Node, time_ns: int | None = None, given: Ended | None = None) -> None:
        """Ends a scope: settles its result and totals, ends its span, and publishes `Ended`.

        `given` is the producer's own event. One that has a duration is a replay, and is taken as it
        is.
        """
        if may_be_in_finaliser():
            endings.defer_and_wait(partial(self.close, node, time_ns or node.run.now(), given))
            return
        if endings.pending:
            endings.run()
        if node.tallied is not None:
            self._call_on_end(node.tallied.on_end)
        with self.lock:
            if node.ended:
                return
            node.ended = True
        started = node.started
        self.open_nodes.pop(started.id, None)
        time_ns = max(time_ns or node.run.now(), node.start_ns)
        replayed = given is not None and given.duration_ns is not None
        result, counts = self._result_of(node, time_ns, replayed=replayed)
        ended = Ended(
            id=started.id,
            payload=result,
            time_ns=time_ns,
            estimated=started.estimated or (given is not None and given.estimated is True),
            duration_ns=time_ns - node.start_ns,
        )
        self._give_to_readers(node, ended, counts)
        node.release()
        if node.integration is not None:
            node.integration._scope_ended(node)

    def _call_on_end(self, callbacks: list[Callable[[], object]]) -> None:
        while callbacks:
            with GuardedBlock(self.report, "ending a scope"):
                callbacks.pop()()

    def _result_of(self, node: Node, time_ns: int, *, replayed: bool) -> tuple[Result, Counts]:
        """The scope's final result with its totals, and what was counted in it."""
        kind, result, counts = node.kind, self.drafts.finished(node), NOTHING_COUNTED
        if node.draft.chunk_times_ns:
            model_calls.record_chunk_gaps(node, self.metrics)
        if result.outcome == "paused":
            node.run.has_paused = True
        if kind.generates and result.outcome in _NO_ANSWER and not replayed:
            result = replace(result, finish_reason=result.finish_reason or ("error",))
        if node.tallied is not None or result.outcome == "rejected":
            self.notes.finish(node, time_ns)
        spends = kind.model_call or kind.agent or result.usage or result.total
        if spends or node.beneath or node.tallied:
            result, counts = self._added_up(node, result, replayed=replayed)
        if kind.model_call:
            node.run.call_ended(ObservedCall(counts_of(result.usage), node.start_ns, time_ns))
        if node.place.root:
            result = self._end_run(node.run, result)
        return result, counts

    def _added_up(self, node: Node, result: Result, *, replayed: bool) -> tuple[Result, Counts]:
        """Prices the scope, and adds its usage to the totals of the scopes above it."""
        tally, prices = node.tallied, self.prices
        if tally is not None:
            with self.lock:
                result = totals.with_reports(node, result)
        if prices is not None and node.kind.model_call and (node.live or self.metrics.wanted):
            result = self._priced(node, result, prices) or result
        with self.lock:
            result, placement = totals.add_up(
                node, result, replayed=replayed, pricing=prices is not None
            )
        if placement.states_tokens and node.kind.agent and not self.mapper.dialect.counts_agents:
            placement = totals.TokenPlacement(remainder=result.total)
        return result, Counts(
            states_tokens=placement.states_tokens,
            remainder=placement.remainder,
            beneath=node.beneath.usage if node.beneath else None,
            model_calls=node.agent.model_calls,
            tool_calls=node.agent.tool_calls,
            omitted_events=tally.omitted_events if tally else 0,
            findings=tally.findings if tally else None,
        )

    @guarded("pricing a model call")
    def _priced(self, node: Node, result: Result, prices: Prices) -> Result:
        return totals.priced(node, result, prices)

    def _end_run(self, run: LiveRun, result: Result) -> Result:
        with self.lock:
            self.runs.ended(run)
        if run.warning_repeats:
            return replace(result, warning_repeats=run.warning_repeats)
        return result

    def _give_to_readers(self, node: Node, ended: Ended, counts: Counts) -> None:
        """Gives the scope's end to the span mapper, the metrics and the sinks."""
        kind, place, started = node.kind, node.place, node.started
        if node.span is not None:
            try:
                self.mapper.end(node.span, kind, place, started, ended, counts)
            except Exception as error:
                self.report.crashed("ending a span", error)
        if self.metrics.wanted:
            self.metrics.ended(kind, place, started, ended, counts)
        if self.hub.channels or node.channels:
            if listeners := self.hub.listeners(place, node.channels):
                tier = started.payload.tier
                self.hub.publish(listeners, place, ended, f"{kind.name}.ended", tier)
            self.hub.detach_scoped(node.own_channels)

    def dropped(self, node: Node, holder: object = None) -> None:
        """Queues the end of an open scope whose holder has been garbage collected."""
        if self.open_nodes.get(node.place.span_id) is node:
            self._dropped.append((node, node.run.now()))
            endings.defer(self._abandon_dropped)

    def _abandon_dropped(self) -> None:
        """Ends the dropped scopes, the youngest first, each at the time of its drop."""
        dropped = [self._dropped.popleft() for _ in range(len(self._dropped))]
        for node, time_ns in sorted(dropped, key=lambda pair: -pair[0].start_ns):
            self.abandon([node], time_ns)

    def abandon_all(self, deadline: float) -> bool:
        """Ends every open scope, and returns whether that could be done.

        A signal handler may call this while its thread holds a lock that an ending needs. So
        another thread does the work, and is waited for only while it makes progress.
        """
        if not (self.open_nodes or endings.pending):
            return True

        def abandon() -> None:
            endings.run()
            self.abandon(self.open_nodes.values())

        job = in_background(abandon)
        while True:
            open_before = len(self.open_nodes)
            if job.wait(min(monotonic() + _STUCK_S, max(deadline, monotonic() + 0.1))):
                return True
            if len(self.open_nodes) >= open_before:
                return False

    def abandon(self, nodes: Iterable[Node], time_ns: int | None = None) -> None:
        """Ends those of `nodes` that are open as abandoned. Parents come first, and end last."""
        for node in reversed(list(nodes)):
            if not node.ended:
                node.integration = None
                drafts.conclude(node, "abandoned")
                self.close(node, time_ns)


def _child(kind: Kind, name: str | None, source: str, parent: Node) -> Node:
    """The node of a scope beneath `parent`, with all that it inherits."""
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
    """Gives ids to a scope that got no span of its own, and returns the span id.

    That happens if there is no SDK, if the SDK failed, or if the run is not sampled.
    """
    run, span_id, above = node.run, ids.new_span_id(), get_current_span(context)
    if not is_root:
        node.handle = above
        return span_id
    inherited = above.get_span_context().trace_id
    run.trace_id = ids.trace_hex(inherited) if inherited else ids.new_trace_id()
    run.traced = node.span is not None
    if not run.sampled:
        node.handle = ids.parent_with_ids(run.trace_id, span_id, sampled=False)
    return span_id


def _with_lineage(node: Node, parent: Node | None) -> Started:
    """`Started` as a sink gets it, with the parent and identity that a replay needs."""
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
