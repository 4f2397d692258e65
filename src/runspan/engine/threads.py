"""Keeps work in its run when it is handed to a thread or to a pool of threads.

Python starts a thread with an empty context. Only OpenTelemetry's is carried over, so the
application's own context variables behave as they would untraced.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from threading import Thread
from typing import Any

from opentelemetry.context import Context, attach

from runspan.engine import context, identity
from runspan.patching import patch

# The methods of each pool that take the work as their first argument.
_POOLS = {
    ThreadPoolExecutor: "submit",
    ThreadPool: "apply_async map map_async starmap starmap_async imap imap_unordered",
}

_engines: set[object] = set()
_undoings: list[Callable[[], None]] = []


def follow_threads(engine: object) -> None:
    _engines.add(engine)
    if not _undoings:
        _undoings.append(patch(Thread, "start", _start))
        for pool, methods in _POOLS.items():
            _undoings.extend(patch(pool, method, _submit) for method in methods.split())


def stop_following_threads(engine: object) -> None:
    _engines.discard(engine)
    while _undoings and not _engines:
        _undoings.pop()()


def _run_in(carried: Context, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = attach(carried)
    try:
        return work(*args, **kwargs)
    finally:
        context.restore(token)


def _submit(submit: Callable[..., Any], pool: object, args: Any, kwargs: Any) -> Any:
    """A pool's thread outlives any one run, so it takes its scope from each piece of work."""
    now, top = context.current()
    owners = identity.binders_in(now) if top is None else [top.owner]
    if not args or _engines.isdisjoint(owners):
        return submit(*args, **kwargs)
    work = partial(_run_in, now, args[0])
    return _run_in(Context(), submit, work, *args[1:], **kwargs)


def _start(start: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    """The thread's context is emptied when the scope ends, since the thread may live on."""
    now, top = context.current()
    if top is None or top.node.ended or top.owner not in _engines or thread.ident is not None:
        return start(*args, **kwargs)
    carried, run, on_end = Context(now), thread.run, top.node.tally.on_end
    unlink = partial(dict.clear, carried)

    def run_in_scope() -> None:
        try:
            _run_in(carried, run)
        finally:
            vars(thread).pop("run", None)
            with suppress(ValueError):
                on_end.remove(unlink)

    on_end.append(unlink)
    thread.run = run_in_scope
    return start(*args, **kwargs)
