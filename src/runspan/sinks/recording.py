"""A run as one JSON document, which can be stored and replayed."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from runspan import arguments
from runspan.events import Content, Ended, Envelope, Event, Result, Started, Usage
from runspan.events.kinds import Start
from runspan.events.result import Outcome
from runspan.events.stream import ENVELOPE_VERSION, SpanId, TraceId
from runspan.lines import FormatError, Record
from runspan.sinks import envelopes
from runspan.sinks.appending import StrPath, private

FORMAT = "runspan.recording/1"

_STARTS = {start.kind: start for start in get_args(Start)}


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
                ids = envelope.run_id, envelope.trace_id, envelope.span_id
                scope = _Scope(event.payload.kind, *ids, envelope.time_ns, envelope.name)
                scope.parent_span_id = envelope.parent_span_id
                self._scopes[event.id] = event.parent_id, scope
            elif isinstance(event, Ended):
                self._end(envelope, event)

    def _end(self, envelope: Envelope, event: Ended) -> None:
        result = event.payload
        if envelope.root:
            state = result.output if self._detail == "full" else None
            self._snapshot = _Snapshot(result.outcome, result.total, state)
        if event.id in self._scopes:
            _, scope = self._scopes[event.id]
            scope.end_ns, scope.estimated, scope.usage = (
                event.time_ns,
                event.estimated,
                result.usage,
            )
            scope.outcome, scope.error_type = result.outcome, result.error_type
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
    """A recording's events, after those that `structure` implies and `events` no longer has."""
    envelopes.check_format(document.get("format"), FORMAT)
    try:
        roots = msgspec.convert(document.get("structure"), list[_Scope])
        events = list(
            map(envelopes.from_record, msgspec.convert(document.get("events"), list[Record]))
        )
    except (msgspec.ValidationError, RecursionError) as error:
        raise FormatError(f"the recording is damaged: {error}") from None
    kept = {(envelope.kind, envelope.span_id) for envelope in events}
    for root in roots:
        yield from (e for e in _implied(root, None) if (e.kind, e.span_id) not in kept)
    yield from events


def _implied(scope: _Scope, parent: str | None) -> Iterator[Envelope]:
    def envelope(edge: str, time: int, event: Event) -> Envelope:
        ids = scope.run_id, scope.trace_id, scope.span_id
        kind = f"{scope.scope}.{edge}"
        return Envelope(
            ENVELOPE_VERSION, 0, time, kind, "recording", *ids, event, scope.parent_span_id
        )

    start = _STARTS.get(scope.scope, _STARTS["operation"])
    payload = start() if start.kind in ("attempt", "turn") else start(scope.name)
    yield envelope(
        "started", scope.start_ns, Started(scope.span_id, payload, parent, scope.start_ns)
    )
    for child in scope.children:
        yield from _implied(child, scope.span_id)
    if scope.end_ns is not None:
        result = Result(scope.outcome or "done", usage=scope.usage, error_type=scope.error_type)
        yield envelope(
            "ended", scope.end_ns, Ended(scope.span_id, result, scope.end_ns, scope.estimated)
        )
