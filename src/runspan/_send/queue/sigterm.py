"""Stands in for SIGTERM's default action: it sends what it can, and then lets the process die.

There is one rule. Our handler is installed exactly while the program wants the default action and
the process has something to lose. The program never sees it: `signal.getsignal` and `signal.signal`
show `SIG_DFL` in its place, and setting `SIG_DFL` installs it again.

A pool's worker has something to lose only once it has recorded something, because a handler in
Python would keep a worker that is inside C from being terminated. The first process of a container
has no handler, because its default action is to ignore the signal.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import selectors
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from runspan._core.patching import patch
from runspan._send.queue.exits import SHORT_DEADLINE_S, is_exiting, process
from runspan._send.queue.worker import Worker

_REPEAT_S = 0.1
# `signal` looks these up on every call, so a patch here also reaches `from signal import signal`.
_set_handler, _get_handler = _signal.signal, _signal.getsignal

_users: set[object] = set()
_undo_patches: list[Callable[[], None]] = []
_masks = threading.local()
_repeaters: dict[int, int] = {}  # the pipe that each process's repeating thread listens to


def handle_sigterm(user: object) -> None:
    """Stands in for the default action until `stop_handling_sigterm` is called for each user."""
    _users.add(user)
    if not _undo_patches:
        _undo_patches.extend((patch(_signal, "signal", _set), patch(_signal, "getsignal", _get)))
    process.on_first_record = _update
    _update()


def stop_handling_sigterm(user: object) -> None:
    _users.discard(user)
    if not (_users or is_exiting()):
        _update()


def _is_installed() -> bool:
    return _get_handler(signal.SIGTERM) is _send_and_die


def _default_action() -> Any:
    """What to install where the program wants `SIG_DFL`."""
    has_something_to_lose = process.has_recorded or not process.is_worker()
    is_wanted = _users and has_something_to_lose and os.getpid() != 1
    return _send_and_die if is_wanted else _signal.SIG_DFL


def _update() -> None:
    """Applies the rule. Only the main thread may set a handler, so another thread asks it to."""
    try:
        _apply_rule()
    except ValueError:
        ctypes.pythonapi.Py_AddPendingCall(_apply_rule_later, None)


def _apply_rule() -> None:
    """Installs or removes our handler, unless the program has a handler of its own."""
    current = _get_handler(signal.SIGTERM)
    if current in (_signal.SIG_DFL, _send_and_die) and current != _default_action():
        _install(_default_action())
    while _undo_patches and not _users:
        _undo_patches.pop()()


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)  # type: ignore[untyped-decorator]
def _apply_rule_later(argument: None) -> int:
    """Runs `_apply_rule` when the interpreter calls it on the main thread."""
    with suppress(ValueError):  # It is a subinterpreter, which has no signals.
        _apply_rule()
    return 0


def _install(action: Any) -> Any:
    before = _set_handler(signal.SIGTERM, action)
    if action is _send_and_die and process.is_worker():
        _repeat_missed_signals()
    return before


def _as_shown(handler: Any) -> Any:
    """The handler as the program sees it, with ours shown as `SIG_DFL`."""
    return _signal.SIG_DFL if handler is _send_and_die else handler


def _get(getsignal: Any, instance: object, args: Any, kwargs: Any) -> Any:
    """Wraps `signal.getsignal`."""
    return _as_shown(getsignal(*args, **kwargs))


def _set(set_handler: Any, instance: object, args: Any, kwargs: Any) -> Any:
    """Wraps `signal.signal`."""
    if args == (signal.SIGTERM, _signal.SIG_DFL):
        return _as_shown(_install(_default_action()))
    return _as_shown(set_handler(*args, **kwargs))


def _send_and_die(number: int, frame: object) -> None:
    """The handler: sends what is waiting, and then kills the process with the signal."""
    if is_exiting():  # This handler has interrupted the sending, which must go on for a moment.
        _set_handler(number, _signal.SIG_DFL)
        if Worker(idle_s=0).try_submit(partial(_die_soon, number)):
            return
    _set_handler(number, _signal.SIG_IGN)
    try:
        process.finish(SHORT_DEADLINE_S)
    finally:
        _set_handler(number, _signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _die_soon(number: int) -> None:
    time.sleep(SHORT_DEADLINE_S)
    os.kill(os.getpid(), number)


def _repeat_missed_signals() -> None:
    """Starts a thread that is told of SIGTERM too, and repeats it until our handler has run.

    Python misses a signal that lands just before its main thread blocks, until that thread wakes. A
    pool signals its workers just as they go back to their queue, and would then wait for ever.
    """
    if os.name != "posix" or os.getpid() in _repeaters:
        return
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    before = signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    if before not in (-1, *_repeaters.values()):  # An event loop has its own, and misses nothing.
        signal.set_wakeup_fd(before)
    _repeaters[os.getpid()] = write_end
    main_thread = threading.get_ident()

    def repeat() -> None:
        waiting = selectors.DefaultSelector()  # A plain read would block every greenlet.
        waiting.register(read_end, selectors.EVENT_READ)
        while waiting.select():
            is_due = signal.SIGTERM in os.read(read_end, 64) and _is_installed()
            while is_due:
                time.sleep(_REPEAT_S)
                if is_due := _is_installed():
                    signal.pthread_kill(main_thread, signal.SIGTERM)

    Worker(idle_s=0).try_submit(repeat)


def _block_before_fork() -> None:
    """Holds SIGTERM back until the child has the default action, since Python would forget it."""
    if _is_installed():
        _masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})


def _unblock() -> None:
    if (before := vars(_masks).pop("before", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_child() -> None:
    """Gives a forked child the default action, until it records something."""
    if _is_installed():
        with suppress(ValueError):
            _set_handler(signal.SIGTERM, _signal.SIG_DFL)
    if _repeaters and (inherited := signal.set_wakeup_fd(-1)) not in _repeaters.values():
        signal.set_wakeup_fd(inherited)
    _unblock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_block_before_fork, after_in_parent=_unblock, after_in_child=_start_child
    )
