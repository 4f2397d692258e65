"""Runs: what all the scopes under one root share, and how a recent run is found again."""

from __future__ import annotations

import time
from collections import OrderedDict, deque
from functools import partial
from typing import Any

import msgspec

from runspan._core.events.place import RECENT_RUNS, Place
from runspan._core.events.same_call import ObservedCall
from runspan._core.privacy.quotes import ToolCalls
from runspan._core.privacy.tools import Rule

CALLS_PER_RUN = 4096
CALLS_OF_RECENT_RUNS = 65_536
_RECENT_CALLS = 32


# A clock that is never set, and that goes on while the machine sleeps
_STEADY = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))
_steady_ns = time.perf_counter_ns if _STEADY is None else partial(time.clock_gettime_ns, _STEADY)


def _clock_offset() -> int:
    return time.time_ns() - _steady_ns()


class LiveRun(msgspec.Struct, eq=False, kw_only=True):
    """A root scope and all beneath it, in this process. It holds no scope, so it is small."""

    id: str
    sampled: bool = True
    clock_offset: int = msgspec.field(default_factory=_clock_offset)
    trace_id: str = ""
    traced: bool = True  # whether a tracer records the run's spans
    over: bool = False
    has_paused: bool = False
    root: Place | None = None
    session_hash: str | None = None
    span_ids: dict[Any, str] = {}  # by call id, or by (agent's span id, turn number)
    forgot_span_ids: bool = False
    call_rules: dict[str, Rule] = {}  # by call id, where a call has more than its tool's rule
    tool_calls: ToolCalls | None = None  # what an error may quote
    warnings: dict[int, bool] | None = None
    warning_repeats: int = 0
    offered_tools: Any = None
    # The last model calls to end, which another library's span may also describe.
    recent_calls: tuple[ObservedCall, ...] = ()

    def now(self) -> int:
        """The time in nanoseconds. It is unaffected if the wall clock is set during the run."""
        return _steady_ns() + self.clock_offset

    def call_ended(self, call: ObservedCall) -> None:
        self.recent_calls = (call, *self.recent_calls[:_RECENT_CALLS])

    def remember(self, key: Any, span_id: str) -> None:
        """Stores a span's id under its call id or turn, for scores. Old ones are forgotten."""
        if len(self.span_ids) >= CALLS_PER_RUN:
            self.span_ids = dict(list(self.span_ids.items())[CALLS_PER_RUN // 2 :])
            self.forgot_span_ids = True
        self.span_ids[key] = span_id


class LiveRuns:
    """Finds a run by its id, while it is open and for a while after."""

    def __init__(self) -> None:
        self._open: dict[str, LiveRun] = {}
        self._ended: OrderedDict[str, LiveRun] = OrderedDict()
        self._with_calls: deque[tuple[LiveRun, int]] = deque()
        self._calls = 0

    def get(self, run_id: str) -> LiveRun | None:
        return self._open.get(run_id) or self._ended.get(run_id)

    def trace_ids(self) -> set[str]:
        return {run.trace_id for run in [*self._open.values(), *self._ended.values()]}

    def opened(self, run: LiveRun) -> None:
        self._open[run.id] = run

    def ended(self, run: LiveRun) -> None:
        """Moves a run among the recent ones, and frees what only an open run needs."""
        if self._open.get(run.id) is run:
            del self._open[run.id]
        run.over = True
        run.warnings = run.offered_tools = None
        if run.tool_calls is not None:  # A scope that outlives its run may still quote them.
            run.tool_calls = ToolCalls()
            run.tool_calls.add_unknown()
        run.recent_calls = ()
        self._ended[run.id] = run
        if len(self._ended) > RECENT_RUNS:
            self._ended.popitem(last=False)
        if count := len(run.span_ids):
            self._with_calls.append((run, count))
            self._calls += count
            self._forget_old_calls()

    def _forget_old_calls(self) -> None:
        while self._calls > CALLS_OF_RECENT_RUNS or len(self._with_calls) > RECENT_RUNS:
            oldest, count = self._with_calls.popleft()
            oldest.span_ids = {}
            oldest.call_rules = {}
            oldest.forgot_span_ids = True
            self._calls -= count
