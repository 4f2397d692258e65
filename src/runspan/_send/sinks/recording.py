"""A run as one JSON document, which can be stored and replayed."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from runspan._core import arguments
from runspan._core.events import Content, Ended, Envelope, Event, Result, Started, Usage
from runspan._core.events.kinds import KINDS, OPERATION
from runspan._core.events.result import Outcome
from runspan._core.events.stream import ENVELOPE_VERSION, SpanId, TraceId
from runspan._core.lines import FormatError, Record
from runspan._send.sinks import envelopes, other_releases
from runspan._send.sinks.appending import StrPath, private

FORMAT = "runspan.recording/1"


class _Scope(msgspec.Struct, omit_defaults=True):
    """One scope in `structure`."""

    scope: str
    run_id: str
    trace_id: TraceId
    span_id: SpanId
    start_ns: int
    name: str | None = None
    parent_span_id: SpanId | None = None
    end_ns: int | None = None
    outcome: Outcome | None = None
    error_type: str | None = None
    usage: Usage | None = None
    estimated: bool = False
    children: list[_Scope] = []


class _Snapshot(msgspec.Struct):
    """How the last run ended."""

    outcome: Outcome | None = None
    usage: Usage | None = None
    state: Content | None = None


class Recording:
    """Keeps the newest `max_events` events, and the tree of scopes that they come from.

    With `detail="lean"` it keeps the tree, with times, outcomes and usage, and no events.
    """

    name = "recording"
    capabilities = ("events",)

    def __init__(
        self, *, max_events: int = 10_000, detail: Literal["full", "lean"] = "full"
    ) -> None:
        arguments.positive("max_events", max_events)
        arguments.one_of("detail", detail, ("full", "lean"))
        self._detail, self._most = detail, max_events
        self._events: deque[Envelope] = deque(maxlen=max_events)
        self._scopes: dict[str, tuple[str | None, _Scope]] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._snapshot = _Snapshot()
        self._seen = self._dropped_scopes = 0
        self._lock = threading.RLock()

    def __call__(self, envelope: Envelope) -> None:
        event = envelope.event
        with self._lock:
            if self._detail == "full":
                self._seen += 1
                self._events.append(envelope)
            if isinstance(event, Started):
                scope = _Scope(
                    scope=event.payload.kind,
                    run_id=envelope.run_id,
                    trace_id=envelope.trace_id,
                    span_id=envelope.span_id,
                    start_ns=envelope.time_ns,
                    name=envelope.name,
                    parent_span_id=envelope.parent_span_id,
                )
                self._scopes[event.id] = event.parent_id, scope
            elif isinstance(event, Ended):
                self._end(envelope, event)

    def _end(self, envelope: Envelope, event: Ended) -> None:
        result = event.payload
        if envelope.root:
            state = result.output if self._detail == "full" else None
            self._snapshot = _Snapshot(outcome=result.outcome, usage=result.total, state=state)
        if event.id in self._scopes:
            _, scope = self._scopes[event.id]
            scope.end_ns = event.time_ns
            scope.estimated = event.estimated
            scope.usage = result.usage
            scope.outcome = result.outcome
            scope.error_type = result.error_type
            self._ended[event.id] = None
            if len(self._ended) > self._most:
                self._scopes.pop(self._ended.popitem(last=False)[0], None)
                self._dropped_scopes += 1

    def to_dict(self) -> dict[str, Any]:
        """The recording so far, as plain data."""
        return msgspec.json.decode(self._json(), type=dict[str, Any])

    def save(self, path: StrPath) -> None:
        """Writes the recording so far to a file that `runspan import` reads."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", opener=private) as file:
            file.write(msgspec.json.format(self._json(), indent=1) + b"\n")

    def _json(self) -> bytes:
        with self._lock:
            copies = {key: replace(scope, children=[]) for key, (_, scope) in self._scopes.items()}
            roots: list[_Scope] = []
            for key, (parent, _) in self._scopes.items():
                (copies[parent].children if parent in copies else roots).append(copies[key])
            dropped = self._seen - len(self._events)
            document = {
                "format": FORMAT,
                "detail": self._detail,
                "snapshot": self._snapshot,
                "dropped_events": dropped,
                "first_retained_index": dropped,
                "dropped_scopes": self._dropped_scopes,
                "structure": roots,
                "events": list(self._events),
            }
        return envelopes.to_json(document)


def is_recording(record: Record) -> bool:
    return str(record.get("format")).startswith("runspan.recording/")


def replayed(document: Record) -> Iterator[Envelope]:
    """Yields a recording's events, after any that were dropped but that its tree implies."""
    envelopes.check_format(document.get("format"), FORMAT)
    try:
        roots = other_releases.convert(document.get("structure"), list[_Scope]) or []
        records = msgspec.convert(document.get("events"), list[Record])
        events = list(filter(None, map(envelopes.from_record, records)))
    except (msgspec.ValidationError, RecursionError) as error:
        raise FormatError(f"the recording is damaged: {error}") from None
    kept = {(type(envelope.event), envelope.span_id) for envelope in events}
    for root in roots:
        yield from (e for e in _implied(root, None) if (type(e.event), e.span_id) not in kept)
    yield from events


def _implied(scope: _Scope, parent: str | None) -> Iterator[Envelope]:
    """The start and the end of a scope and of all beneath it, made from the recording's tree."""
    kind = KINDS.get(scope.scope, OPERATION)

    def envelope(edge: str, time_ns: int, event: Event) -> Envelope:
        return Envelope(
            version=ENVELOPE_VERSION,
            seq=0,
            time_ns=time_ns,
            kind=f"{kind.name}.{edge}",
            source="recording",
            run_id=scope.run_id,
            trace_id=scope.trace_id,
            span_id=scope.span_id,
            event=event,
            parent_span_id=scope.parent_span_id,
        )

    named: dict[str, Any] = {kind.name_field: scope.name} if kind.name_field else {}
    payload = kind.payload(**named)
    started = Started(id=scope.span_id, payload=payload, parent_id=parent, time_ns=scope.start_ns)
    yield envelope("started", scope.start_ns, started)
    for child in scope.children:
        yield from _implied(child, scope.span_id)
    if scope.end_ns is not None:
        outcome = scope.outcome or "done"
        ended = Ended(
            id=scope.span_id,
            payload=Result(outcome=outcome, usage=scope.usage, error_type=scope.error_type),
            time_ns=scope.end_ns,
            estimated=scope.estimated,
        )
        yield envelope("ended", scope.end_ns, ended)
