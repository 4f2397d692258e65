"""What the stream of events implies: the open scopes, their runs, and who they are for."""

from __future__ import annotations

import random
import zlib
from collections import OrderedDict, deque
from time import monotonic_ns, time_ns
from typing import Any

import msgspec

from runspan import forks
from runspan.events import Check, Usage
from runspan.events.scopes import Start
from runspan.privacy.history import History
from runspan.privacy.tools import Rule

RECENT_RUNS = 1024
CALLS_PER_RUN = 4096
CALLS_OF_RECENT_RUNS = 65_536


class _Ids(random.Random):
    """Not the shared generator, whose sequence belongs to the application."""

    def after_fork(self) -> None:
        self.seed()


_ids = _Ids()
forks.watch(_ids)
random_bits = _ids.getrandbits


class Identity(msgspec.Struct, frozen=True):
    """`conversation_id` is the session as it leaves. `session_hash` is what tokens carry."""

    conversation_id: str | None = None
    session_hash: str | None = None
    principal: str | None = None
    tenant: str | None = None


ANONYMOUS = Identity()


class Run(msgspec.Struct, eq=False):
    """A root scope and all beneath it, in this process. It holds no scope, so it is small."""

    id: str
    clock_offset: int
    trace_id: int = 0
    trace_hex: str = ""
    sampled: bool = True
    traced: bool = True  # whether a tracer records the run's spans
    root: Place | None = None
    session_hash: str | None = None
    places: dict[Any, int] = {}  # span ids, by call id or by (dispatch's span id, turn number)
    places_lost: bool = False
    calls: dict[str, Rule] = {}
    warnings: dict[int, bool] | None = None
    warning_repeats: int = 0
    offered_tools: Any = None

    def now(self) -> int:
        """The wall clock, except that it goes on forwards when that is stepped back."""
        steady, wall = monotonic_ns() + self.clock_offset, time_ns()
        return wall if wall > steady else steady

    def remember(self, key: Any, span_id: int) -> None:
        if len(self.places) >= CALLS_PER_RUN:
            self.places = dict(list(self.places.items())[CALLS_PER_RUN // 2 :])
            self.places_lost = True
        self.places[key] = span_id

    def within(self, rate: float) -> bool:
        """A draw that depends on the run alone, so every process and sink agrees on it."""
        return rate >= 1 or zlib.crc32(self.id.encode()) < rate * 2**32


def new_run(run_id: str | None = None) -> Run:
    return Run(run_id or _ids.randbytes(12).hex(), time_ns() - monotonic_ns())


class Place(msgspec.Struct, frozen=True):
    """Where a span is, whether or not it is still open."""

    span_id: int
    kind: str | None
    identity: Identity


class Tally(msgspec.Struct, eq=False):
    """What only some scopes gather while they are open."""

    attempts: int = 0
    turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    span_events: int = 0
    omitted_events: int = 0
    history: History | None = None
    findings: dict[str | None, int] = {}
    checks: dict[tuple[str, str | None], Check] = {}
    streams: dict[Any, Any] = {}
    reported: dict[Any, Usage | None] = {}
    usage_complete: bool | None = None
    refused: bool = False
    last_chunk_ns: int | None = None


class Node(msgspec.Struct, eq=False):
    """One scope. A scope is `live` if a span or a sink can hear of it."""

    kind: str
    payload: Start
    name: str | None
    run: Run
    parent: Node | None
    agent: Node | None  # the nearest dispatch above
    identity: Identity
    labels: dict[str, Any] | None
    channels: tuple[Any, ...]
    source: str
    start_ns: int
    span_id: int = 0
    parent_span_id: int = 0
    span: Any = None  # while it records
    handle: Any = None  # the span to put in the context; None with no SDK
    live: bool = False
    ended: bool = False
    estimated: bool = False
    opening: dict[str, Any] | None = None  # the content that `Started` had
    recorded: dict[str, Any] = {}  # the fields of the `Result` so far
    below: Usage | None = None
    claims: int = 0  # spans beneath that have `gen_ai.usage.*`, or still may
    tallied: Tally | None = None

    @property
    def tally(self) -> Tally:
        if self.tallied is None:
            self.tallied = Tally()
        return self.tallied

    def nearest(self, kind: str) -> Node | None:
        """This scope or the closest open one above it, of the given kind."""
        node: Node | None = self
        while node is not None and (node.kind != kind or node.ended):
            node = node.parent
        return node

    def top(self) -> Node:
        node = self
        while node.parent is not None:
            node = node.parent
        return node


class Runs:
    """Finds a run by its id, while it is open and for a while after."""

    def __init__(self) -> None:
        self._open: dict[str, Run] = {}
        self._ended: OrderedDict[str, Run] = OrderedDict()
        self._indexed: deque[tuple[Run, int]] = deque()
        self._places = 0

    def get(self, run_id: str) -> Run | None:
        return self._open.get(run_id) or self._ended.get(run_id)

    def opened(self, run: Run) -> None:
        self._open[run.id] = run

    def ended(self, run: Run) -> None:
        if self._open.get(run.id) is run:
            del self._open[run.id]
        run.warnings = run.offered_tools = None
        self._ended[run.id] = run
        if len(self._ended) > RECENT_RUNS:
            self._ended.popitem(last=False)
        if count := len(run.places):
            self._indexed.append((run, count))
            self._places += count
            while self._places > CALLS_OF_RECENT_RUNS or len(self._indexed) > RECENT_RUNS:
                oldest, count = self._indexed.popleft()
                oldest.places, oldest.calls, oldest.places_lost = {}, {}, True
                self._places -= count
