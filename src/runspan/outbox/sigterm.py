"""Sends what can be sent before a SIGTERM that would have killed the process outright."""

from __future__ import annotations

import multiprocessing.util
import os
import selectors
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from runspan.outbox import exits
from runspan.outbox.worker import Worker

_SENDING_S = 1.5  # With the grace that follows it, the process dies within two seconds.
_REPEAT_S = 0.1

_users: set[object] = set()
_masks = threading.local()
_wakeup_fds = {-1}  # those that may be replaced: none, and ours


def handle_sigterm(user: object) -> None:
    """The first process of a container ignores the signal by default, and is left to do so."""
    if os.getpid() != 1 and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        _set_handler(_send_and_die)
        if multiprocessing.current_process().name != "MainProcess":
            _watch_main_thread()
    _users.add(user)


def stop_handling_sigterm(user: object) -> None:
    _users.discard(user)
    if not _users and _is_ours() and not exits.is_exiting():
        _set_handler(signal.SIG_DFL)


def _set_handler(handler: Any) -> None:
    with suppress(ValueError):  # Only the main thread may.
        signal.signal(signal.SIGTERM, handler)


def _is_ours() -> bool:
    return signal.getsignal(signal.SIGTERM) is _send_and_die


def _send_and_die(number: int, frame: FrameType | None) -> None:
    if not _is_ours():  # The application has set a handler since, which calls the one before it.
        return
    if exits.is_exiting():  # The sending has begun beneath this handler, and must go on.
        signal.signal(number, signal.SIG_DFL)
        if Worker(idle_s=0).try_submit(partial(_die_soon, number)):
            return
    signal.signal(number, signal.SIG_IGN)
    try:
        exits.run_now(_SENDING_S)
    finally:
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _die_soon(number: int) -> None:
    time.sleep(_SENDING_S)
    os.kill(os.getpid(), number)


def _watch_main_thread() -> None:
    """Python misses a signal that lands just before its main thread blocks, until that wakes.

    A pool signals its workers just as they go back to their queue, and would wait for ever. So in
    a worker, a thread hears the signal too, and repeats it until the handler has run.
    """
    if os.name != "posix" or not _is_ours():
        return
    heard, told = os.pipe()
    os.set_blocking(told, False)
    if (before := signal.set_wakeup_fd(told, warn_on_full_buffer=False)) not in _wakeup_fds:
        signal.set_wakeup_fd(before)
    _wakeup_fds.add(told)
    main_thread = threading.get_ident()

    def repeat() -> None:
        waiting = selectors.DefaultSelector()  # A plain read would block every greenlet.
        waiting.register(heard, selectors.EVENT_READ)
        while waiting.select() and signal.SIGTERM not in os.read(heard, 64):
            pass
        time.sleep(_REPEAT_S)
        while _is_ours():
            signal.pthread_kill(main_thread, signal.SIGTERM)
            time.sleep(_REPEAT_S)

    Worker(idle_s=0).try_submit(repeat)


def _block_before_fork() -> None:
    """Python forgets a handled signal that reaches a child before its first instruction."""
    if _is_ours():
        _masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})


def _unblock_after_fork() -> None:
    if (before := vars(_masks).pop("before", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


multiprocessing.util.register_after_fork(_watch_main_thread, lambda watch: watch())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_block_before_fork,
        after_in_parent=_unblock_after_fork,
        after_in_child=_unblock_after_fork,
    )
