"""The receiver of an import, and the receiver that records it on a `Telemetry`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from runspan._core.events import Ended, Envelope, Noted, Result, Started
from runspan._core.events.stream import Note
from runspan._core.lines import FormatError
from runspan._record.coding_agents import Moment, Recorder, Step
from runspan._record.engine import context, origins
from runspan._record.scopes.ref import Ref
from runspan._record.scopes.scope import Scope, origin_of
from runspan._record.telemetry import Telemetry

if TYPE_CHECKING:
    from runspan._read.traces.saved import SavedSpan

Parent = Scope | Ref | str | dict[str, str] | None

_ESTIMATED = Ended(id="", estimated=True)


class Receiver(Recorder, Protocol):
    """A recorder that also takes what was traced before: runspan's events, and anyone's spans."""

    def replay(self, envelope: Envelope) -> None: ...
    def forward(self, spans: Sequence[SavedSpan]) -> None: ...
    def finish(self) -> None: ...


class ToTelemetry:
    """Records an import on a `Telemetry`, beneath `parent`.

    Events are replayed on `replays_on`, if that is given. Finished spans cannot go through a
    `Telemetry`, so they go to `on_spans`.
    """

    def __init__(
        self,
        telemetry: Telemetry,
        parent: Parent = None,
        *,
        replays_on: Telemetry | None = None,
        on_spans: Callable[[Sequence[SavedSpan]], object] | None = None,
    ) -> None:
        self._engine = telemetry._engine
        self._parent: Any = parent
        self._replayer = replays_on or telemetry
        self._on_spans = on_spans
        self._unfinished: dict[str, str] = {}  # the runs of the replayed scopes that are open
        self._last_event_ns: dict[str, int] = {}  # by run

    def start(self, step: Step) -> None:
        engine, (now, top) = self._engine, context.current()
        if step.parent is not None and step.parent.handle is not None:
            origin = origins.under(step.parent.handle, now)
        else:
            named = None if self._parent is None else origin_of(engine, self._parent, now)
            origin = named or origins.implied(engine, now, top)
        given = Started(
            id=step.id,
            payload=step.payload,
            time_ns=step.start.ns,
            estimated=step.start.estimated,
            run_id=step.run_id,
            trace_id=step.trace_id,
            span_id=step.id,
        )
        source = step.source.report.format or "import"
        step.handle = engine.open(step.payload, step.options, origin, source, given)

    def note(self, step: Step, payload: Note, at: Moment) -> None:
        if (node := step.handle) is not None:
            noted = Noted(id=step.id, payload=payload, time_ns=at.ns)
            self._engine.notes.file(node, payload, self._engine.open_nodes, noted)

    def end(self, step: Step, at: Moment, result: dict[str, Any]) -> None:
        if (node := step.handle) is None or node.ended:
            return
        # This message is a tool's output, so it needs both switches.
        if node.kind.tool_call and "error_type" in result and node.gate.tools.enabled:
            result["error_message"] = result["output"] or None
        self._engine.drafts.record(node, result)
        self._engine.close(node, at.ns, _ESTIMATED if at.estimated else None)

    def replay(self, envelope: Envelope) -> None:
        self._replayer.emit(envelope, parent=self._parent)
        event = envelope.event
        if isinstance(event, Started):
            self._unfinished[event.id] = envelope.run_id
        elif isinstance(event, Ended):
            self._unfinished.pop(event.id, None)
        if self._unfinished:
            self._last_event_ns[envelope.run_id] = envelope.time_ns
        else:
            self._last_event_ns.clear()

    def forward(self, spans: Sequence[SavedSpan]) -> None:
        if self._on_spans is None:
            raise FormatError("it holds finished spans, which only `runspan import` can send on")
        self._on_spans(spans)

    def finish(self) -> None:
        """Ends the scopes whose writer died, each at the time of its run's last event."""
        while self._unfinished:
            scope_id, run_id = self._unfinished.popitem()
            result, time_ns = Result(outcome="abandoned"), self._last_event_ns.get(run_id)
            self._replayer.emit(Ended(id=scope_id, payload=result, time_ns=time_ns, estimated=True))
