"""Observers that follow one run at a time."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from runspan._core import arguments
from runspan._core.events import Ended, Envelope, Started
from runspan._send.delivery.settings import Sink


class RunInfo(msgspec.Struct, frozen=True):
    """The run that begins. `scope` and `name` are its root's."""

    run_id: str
    trace_id: str
    scope: str | None
    name: str | None
    session: str | None
    principal: str | None
    tenant: str | None


class RunHooks(msgspec.Struct, frozen=True, kw_only=True):
    """What `begin` returns. Any object with some of these members will do. Each may be async."""

    on_event: Callable[[Envelope], object] | None = None
    on_attempt: Callable[[Envelope], object] | None = None
    on_run_end: Callable[[Envelope], object] | None = None


class _PerRun:
    """The sink that `per_run` returns."""

    flush_on = "run_end_wait"
    keeps_run_ends = True

    def __init__(self, observer: Any) -> None:
        self.name = getattr(observer, "name", type(observer).__name__)
        self._observer = observer
        self._hooks: dict[str, Any] = {}
        self._roots: Counter[str] = Counter()  # A run that was resumed or handed on has several.
        for member in ("tier", "sample_rate", "validate", "flush", "stop"):
            if hasattr(observer, member):
                setattr(self, member, getattr(observer, member))

    async def __call__(self, envelope: Envelope) -> None:
        run_id, edge = envelope.run_id, type(envelope.event) if envelope.root else None
        if edge in (Started, Ended):
            self._roots[run_id] += 1 if edge is Started else -1
        over = self._roots[run_id] <= 0
        failures: list[Exception] = []
        # An overloaded queue can lose a run's start, but never its end.
        if edge in (Started, Ended) and run_id not in self._hooks:
            info = RunInfo(
                run_id,
                envelope.trace_id,
                envelope.scope,
                envelope.name,
                envelope.session,
                envelope.principal,
                envelope.tenant,
            )
            self._hooks[run_id] = await _call(self._observer, "begin", info, failures)
        hooks = self._hooks.get(run_id)
        await _call(hooks, "on_event", envelope, failures)
        if envelope.kind == "attempt.ended":
            await _call(hooks, "on_attempt", envelope, failures)
        if over:
            self._roots.pop(run_id, None)
            await _call(self._hooks.pop(run_id, None), "on_run_end", envelope, failures)
        if failures:
            raise failures[0]


async def _call(owner: Any, member: str, argument: object, failures: list[Exception]) -> Any:
    """Calls and awaits a hook, if `owner` has it. An exception is added to `failures`."""
    try:
        hook = getattr(owner, member, None)
        result = hook and hook(argument)
        return await result if inspect.isawaitable(result) else result
    except Exception as error:
        failures.append(error)
        return None


def per_run(observer: Any) -> Sink:
    """A sink that calls `observer.begin(info)` for each run, and then the hooks that it returns.

    Hooks run off the caller's thread. A run's end waits for `on_run_end`, for up to 10 s.
    """
    arguments.has_method("observer", observer or "", "begin", "an object with begin(info)")
    return _PerRun(observer)
