"""Keeps work in its run when it is handed to a thread, a pool of threads or a forked process.

Python starts a thread with an empty context. Only OpenTelemetry's is carried over, so the
application's own context variables behave as they would untraced.
"""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from threading import Thread, local
from typing import Any

from opentelemetry.context import Context, attach

from runspan._core.patching import patch
from runspan._record.engine import bindings, context
from runspan._record.engine.inheritance import INHERITANCE_KEY, Inheritance

# The methods of each pool that take the work as their first argument.
_POOLS = {
    ThreadPoolExecutor: "submit",
    ThreadPool: "apply_async map map_async starmap starmap_async imap imap_unordered",
}

_engines: set[object] = set()
_undoings: list[Callable[[], None]] = []


def follow_threads(engine: object) -> None:
    """Patches `Thread` and the standard pools, for as long as any engine wants that."""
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


class _WorkInContext(partial[Any]):
    """A pool that pickles its work gets the work alone, since a context cannot be pickled."""

    def __reduce__(self) -> Any:
        return partial, (self.args[1],)


def _submit(submit: Callable[..., Any], pool: object, args: Any, kwargs: Any) -> Any:
    """Wraps a pool's method so that the work runs in the current context.

    The pool's own threads start with an empty context, since they outlive the work.
    """
    now, top = context.current()
    owners = bindings.in_context(now) if top is None else [top.owner]
    if not args or _engines.isdisjoint(owners):
        return submit(*args, **kwargs)
    interpreters = sys.modules.get("concurrent.futures.interpreter")
    if not isinstance(pool, getattr(interpreters, "InterpreterPoolExecutor", ())):
        carried = now if INHERITANCE_KEY in now else Inheritance(now).context()
        args = (_WorkInContext(_run_in, carried, args[0]), *args[1:])
    return _run_in(Context(), submit, *args, **kwargs)


def _start(start: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    """Wraps `Thread.start` so that the thread inherits the context until the current scope ends."""
    now, top = context.current()
    if top is None or top.node.ended or top.owner not in _engines or thread.ident is not None:
        return start(*args, **kwargs)
    inheritance = Inheritance(now, ended=bytearray(1))
    run, on_end = thread.run, top.node.tally.on_end

    def run_in_scope() -> None:
        try:
            _run_in(inheritance.context(), run)
        finally:
            vars(thread).pop("run", None)
            with suppress(ValueError):
                on_end.remove(inheritance.end)

    on_end.append(inheritance.end)
    thread.run = run_in_scope
    return start(*args, **kwargs)


_forking = local()


def _before_fork() -> None:
    """Shares one byte with the child, which says when the current scope or `bind` has ended."""
    now, top = context.current()
    bound = next(iter(bindings.in_context(now).values()), None)
    on_end = top.node.tally.on_end if top is not None else bound.on_end if bound else None
    _forking.inheritance = None
    if on_end is None:
        return
    ended = next((each for each in on_end if type(each) is _SharedByte), None)
    if ended is None:
        on_end.append(ended := _SharedByte(-1, 1))
    if top is not None and top.node.ended:
        ended()
    _forking.inheritance = Inheritance(now, ended)


class _SharedByte(mmap.mmap):
    """A flag in shared memory. Calling it sets it, but only in the process that made it."""

    def __init__(self, *arguments: object) -> None:
        self._owner = os.getpid()

    def __call__(self) -> None:
        if os.getpid() == self._owner:
            self[0] = 1


def _after_fork_in_child() -> None:
    if (inheritance := vars(_forking).pop("inheritance", None)) is not None:
        attach(inheritance.context())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: vars(_forking).clear(),
        after_in_child=_after_fork_in_child,
    )
