"""Opens and closes scopes for every producer: through the gate, to the mapper and the hub."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from runspan import forks
from runspan.delivery.hub import Hub
from runspan.events import Attempt, Ended, Result, Started, Tool, Turn
from runspan.events.scopes import Start
from runspan.faults import guarded
from runspan.otel import ids
from runspan.otel.metrics import Metrics
from runspan.otel.spans import Mapper, handle_of
from runspan.privacy.gate import Gate
from runspan.runs import ANONYMOUS, Node, Place, Run, Runs, new_run, random_bits
from runspan.scopes import identity, outcomes, tokens
from runspan.scopes.context import SPAN_KEY
from runspan.scopes.fields import Fields
from runspan.scopes.notes import Notes
from runspan.scopes.parents import Origin
from runspan.scopes.ref import Claims

_NAME_FIELDS = {"chat": "model", "embeddings": "model", "retrieval": "source"}
_CONTENT_ONLY = frozenset({"input", "parent", "system", "tools"})
_OPTIONS = _CONTENT_ONLY | identity.OPTIONS | {"attributes", "labels", "sinks", "redact"}


class Recorder:
    def __init__(
        self,
        gate: Gate,
        fields: Fields,
        notes: Notes,
        mapper: Mapper,
        metrics: Metrics,
        hub: Hub,
        sample_rate: float,
        ref_key: bytes | None,
    ) -> None:
        self.report = gate.values.report
        self.gate, self.fields, self.notes = gate, fields, notes
        self.mapper, self.metrics, self.hub = mapper, metrics, hub
        self.ref_key = ref_key
        self.runs = Runs()
        self._sample_rate = sample_rate
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """The scopes that were open are the parent's to end."""
        self.open_nodes: dict[int, Node] = {}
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
        parent, context, claims = origin
        kind = payload.kind
        payload = self.gate.plain.payload(payload)
        name = getattr(payload, _NAME_FIELDS.get(kind, "name"), None)
        if parent is None:
            run = self._new_run(claims, given)
            inherited = claims.identity if claims else ANONYMOUS
            node = Node(kind, payload, name, run, None, None, inherited, None, (), source, 0)
        else:
            run = parent.run
            node = Node(
                kind, payload, name, run, parent,
                parent if parent.kind == "dispatch" else parent.agent,
                parent.identity, parent.labels, parent.channels, source, 0,
            )  # fmt: skip
        node.start_ns = (given and given.time_ns) or run.now()
        attributes = node.labels
        if not _CONTENT_ONLY.issuperset(options):
            attributes = self._apply(node, options)
        self._count(node, options)
        if given is None:
            self._start_span(node, context, attributes, (0, 0))
        else:
            node.estimated = given.estimated
            wanted = int(given.trace_id or "0", 16), int(given.span_id or "0", 16)
            token = ids.wanted.set(wanted)
            self._start_span(node, context, attributes, wanted)
            ids.wanted.reset(token)
        self._register(node, claims)
        listeners = self.hub.listeners(node) if self.hub.channels or node.channels else None
        if node.span is not None or listeners:
            node.live = True
            if options:
                self.fields.opening(node, options)
            if listeners:
                event = _started(node, attributes)
                self.hub.publish(
                    listeners, node, event, f"{kind}.started", payload.tier, node.start_ns
                )
        return node

    def _new_run(self, claims: Claims | None, given: Started | None) -> Run:
        run = new_run(claims.run_id if claims else given.run_id if given else None)
        run.sampled = claims.sampled if claims else run.within(self._sample_rate)
        return run

    @guarded("reading a scope's options")
    def _apply(self, node: Node, options: Mapping[str, Any]) -> Any:
        """Sets what children inherit, and returns the span's attributes of the user's own."""
        plain = self.gate.plain
        for unknown in options.keys() - _OPTIONS:
            self.report(
                "a %s scope has no option %r; it is ignored", node.kind, plain.name(unknown)
            )
        if not identity.OPTIONS.isdisjoint(options):
            node.identity = identity.identify(node.identity, options, self.gate)
            node.run.session_hash = node.run.session_hash or node.identity.session_hash
        if (labels := options.get("labels")) is not None:
            node.labels = plain.attributes(labels, node.labels) or node.labels
        if (sinks := options.get("sinks")) is not None:
            node.channels = self.hub.borrow([sinks] if callable(sinks) else sinks, node.channels)
        if (attributes := options.get("attributes")) is not None:
            return plain.attributes(attributes, node.labels) or node.labels
        return node.labels

    def _count(self, node: Node, options: Mapping[str, Any]) -> None:
        payload, agent = node.payload, node.agent
        if type(payload) is Tool:
            tools = self.gate.tools
            if payload.code_runner or "redact" in options or node.name not in tools.rules:
                tools.declare(node.name, options.get("redact"), bool(payload.code_runner))
            if agent is not None:
                agent.tally.tool_calls += 1
        elif isinstance(payload, Attempt | Turn):
            counter = f"{node.kind}s"
            tally = (node.parent or node).tally
            with self.lock:
                number = getattr(tally, counter) + 1 if payload.number is None else payload.number
                setattr(tally, counter, number)
            node.payload = replace(payload, number=number)
            if node.kind == "attempt" and self.metrics.wanted:
                self.metrics.record("runspan.task.attempts", 1)
        elif node.kind in tokens.CLAIMANTS:
            with self.lock:
                tokens.reserve(node)
            if node.kind == "chat" and agent is not None:
                agent.tally.model_calls += 1

    def _start_span(
        self, node: Node, context: Context, attributes: Any, wanted: tuple[int, int]
    ) -> None:
        run, parent = node.run, node.parent
        if parent is not None and not (run.traced and (run.sampled or parent.span is not None)):
            node.span_id = wanted[1] or random_bits(64) or 1
            node.parent_span_id, node.handle = parent.span_id, parent.handle
            return
        above: Any = context.get(SPAN_KEY)
        if parent is not None and above is not None and above is parent.span:
            node.parent_span_id = parent.span_id
        elif above is not None:
            node.parent_span_id = get_current_span(context).get_span_context().span_id
        span: Any = None
        try:
            if parent is not None or run.sampled:
                span = self.mapper.start(node, context, attributes)
        except Exception as error:
            self.report.crashed("starting a span", error)
        handle = handle_of(span)
        own = handle.get_span_context()
        if (span_id := own.span_id) and span_id != node.parent_span_id:
            node.span_id, node.handle = span_id, handle
            node.span = span if span is not handle or span.is_recording() else None
            if parent is None:
                run.trace_id, run.sampled = own.trace_id, own.trace_flags.sampled
            return
        # There is no SDK, it failed, or the run is not sampled: the ids are ours to make.
        node.span_id = wanted[1] or random_bits(64) or 1
        node.span = span if span is not handle else None
        above = get_current_span(context)
        if parent is not None:
            node.handle = above
            return
        run.trace_id = above.get_span_context().trace_id or wanted[0] or random_bits(128) or 1
        run.traced = node.span is not None
        if not run.sampled:
            node.handle = ids.stand_in(run.trace_id, node.span_id, sampled=False)

    def _register(self, node: Node, claims: Claims | None) -> None:
        run, payload = node.run, node.payload
        self.open_nodes[node.span_id] = node
        if node.parent is None:
            run.trace_hex = run.trace_id.to_bytes(16, "big").hex()
            run.root = Place(node.span_id, node.kind, node.identity)
            if claims is not None:
                run.session_hash = run.session_hash or claims.session_hash
                kind = None if claims.root_id else claims.scope
                run.root = Place(int(claims.root_id or claims.span_id, 16), kind, node.identity)
            self.runs.opened(run)
            if self.mapper.profile.session_id and node.identity.conversation_id is None:
                self.report("run %s has no session=, so AgentCore will not find it", run.id)
        if type(payload) is Tool:
            if payload.call_id:
                run.remember(payload.call_id, node.span_id)
        elif type(payload) is Turn:
            run.remember(((node.agent or node.top()).span_id, payload.number), node.span_id)

    @guarded("ending a scope")
    def close(self, node: Node, time_ns: int | None = None) -> None:
        with self.lock:
            if node.ended:
                return
            node.ended = True
        self.open_nodes.pop(node.span_id, None)
        kind, run, recorded = node.kind, node.run, node.recorded
        time = max(time_ns or run.now(), node.start_ns)
        if recorded:
            outcomes.settle(kind, recorded)
        else:
            recorded["outcome"] = "done"
        if node.tallied is not None or recorded["outcome"] == "rejected":
            self.notes.settle(node, time)
        if node.live and len(recorded) > 1:
            self.fields.seal(node)
        claims = False
        if kind != "tool" or node.below or node.tallied or "usage" in recorded:
            with self.lock:
                claims = tokens.settle(node)
        if node.parent is None:
            if run.warning_repeats:
                recorded["warning_repeats"] = run.warning_repeats
            with self.lock:
                self.runs.ended(run)
        if node.span is not None:
            try:
                self.mapper.end(node, time, claims)
            except Exception as error:
                self.report.crashed("ending a span", error)
        if self.metrics.wanted:
            self.metrics.ended(node, (time - node.start_ns) / 1e9)
        if self.hub.channels or node.channels:
            self._publish_end(node, time)
        node.span = node.opening = node.tallied = None
        node.recorded = {"outcome": recorded["outcome"]}

    def _publish_end(self, node: Node, time: int) -> None:
        if listeners := self.hub.listeners(node):
            node.live = True
            result = Result(**node.recorded)
            event = Ended(
                f"{node.span_id:016x}", result, time, node.estimated, time - node.start_ns
            )
            self.hub.publish(listeners, node, event, f"{node.kind}.ended", node.payload.tier, time)
        if node.channels:
            self.hub.give_back(node.channels[len(node.parent.channels) if node.parent else 0 :])

    def abandon_all(self) -> None:
        """Ends what is still open, children before their parents."""
        for node in reversed(list(self.open_nodes.values())):
            if not node.ended:
                node.recorded["outcome"] = "abandoned"
                self.close(node)


def _started(node: Node, attributes: Any) -> Started:
    parent, opening, who = node.parent, node.opening or {}, node.identity
    if parent is not None and who is parent.identity:
        who = ANONYMOUS
    return Started(
        f"{node.span_id:016x}", node.payload, f"{parent.span_id:016x}" if parent else None,
        node.start_ns, opening.get("input"), opening.get("system"), opening.get("tools"),
        None if attributes is node.labels else attributes, node.labels,
        None, who.conversation_id, who.principal, who.tenant,
        node.estimated, None if parent else node.run.id,
    )  # fmt: skip
