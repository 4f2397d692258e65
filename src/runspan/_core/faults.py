"""Reports runspan's own faults, so that they are never raised into the application."""

from __future__ import annotations

import inspect
import logging
import os
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

logger = logging.getLogger("runspan")

KEPT_ERRORS = 100

P = ParamSpec("P")
R = TypeVar("R")


class TelemetryError(RuntimeError):
    """A fault in telemetry, as passed to `on_error`. Its text never holds your content."""

    __module__ = "runspan"


def class_name(error: BaseException) -> str:
    """The exception's class as `error.type` spells it."""
    kind = type(error)
    if kind.__module__ in ("builtins", "__main__"):
        return kind.__qualname__
    return f"{kind.__module__}.{kind.__qualname__}"


def raise_if_signalled(error: BaseException) -> None:
    """Raises `error` again if it comes from one of the application's signal handlers.

    Python runs a handler in the middle of whatever code is running, ours included. So call this
    wherever an exception of any class is caught on the application's thread.
    """
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code in handlers and _was_called_for_a_signal(frame):
            raise error


def _was_called_for_a_signal(frame: FrameType) -> bool:
    """Whether the call had a frame as an argument, as a signal handler does.

    Matching the code object is not enough, because all functions with one decorator share its code.
    """
    names, rest, _, values = inspect.getargvalues(frame)
    if any(name not in values for name in names):  # It has deleted its unused arguments.
        return True
    more = values.get(rest or "")
    given = (*map(values.get, names), *(more if type(more) is tuple else ()))
    return any(type(each) is FrameType for each in given)


def _code_of(handler: Any) -> object:
    """The code object that runs when `handler` is called, or None."""
    while isinstance(handler, partial):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") else type(handler).__call__
    return getattr(function, "__code__", None)


def is_power_of_two(count: int) -> bool:
    return not count & (count - 1)


class Reporter:
    """Sends each fault to `on_error`, or logs occurrences 1, 2, 4, 8 and so on."""

    def __init__(self, on_error: Callable[[Exception], object] | None = None) -> None:
        if on_error is not None and not callable(on_error):
            raise TypeError(f"on_error must be callable, not {type(on_error).__name__}")
        self.count = 0
        self.first: list[str] = []
        self._on_error = on_error
        self._other: Reporter | None = None
        self._streaks: dict[str, int] = {}
        self._local = threading.local()

    def forward_to(self, other: Reporter) -> None:
        """Sends all later faults to `other`, unless this reporter has its own `on_error`."""
        if self._on_error is None:
            self._other = other

    def __call__(self, template: str, *values: object, cause: BaseException | None = None) -> None:
        """Reports `template % values`. Faults with one template are counted together."""
        if self._other is not None:
            self._other(template, *values, cause=cause)
            return
        message = template % values if values else template
        self.count += 1
        if len(self.first) < KEPT_ERRORS:
            self.first.append(message)
        # A handler that records something invalid would otherwise be called without end.
        if self._on_error is None or getattr(self._local, "handling", False):
            self._log(template, message)
            return
        error = TelemetryError(message)
        error.__cause__ = cause
        self._local.handling = True
        try:
            self._on_error(error)
        except Exception as failure:
            raise_if_signalled(failure)
            self._log("on_error", f"on_error raised {class_name(failure)} on hearing: {message}")
        finally:
            self._local.handling = False

    def crashed(self, doing: str, error: Exception) -> None:
        """Reports an exception by class and place alone, since its text may quote content."""
        raise_if_signalled(error)
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            place = f" at {os.path.basename(frame.f_code.co_filename)}:{line}"
        self(doing + " failed with %s%s", class_name(error), place)

    def recovered(self, template: str) -> None:
        """Restarts the count for a fault, so that its next occurrence is logged."""
        self._streaks.pop(template, None)

    def _log(self, key: str, message: str) -> None:
        count = self._streaks[key] = self._streaks.get(key, 0) + 1
        if is_power_of_two(count):
            logger.warning("%s (count: %d)", message, count)


class GuardedBlock:
    """A `with` block that reports any exception inside it and then suppresses it."""

    __slots__ = ("_doing", "_report")

    def __init__(self, report: Reporter, doing: str) -> None:
        self._report = report
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if not isinstance(error, Exception):
            return False
        self._report.crashed(self._doing, error)
        return True


def guarded(doing: str) -> Callable[[Callable[P, R]], Callable[P, R | None]]:
    """Decorates a method so that an exception goes to `self.report`, and None is returned.

    `doing` says in the report what the method was doing, such as "reading attributes".
    """

    def guard(method: Callable[P, R]) -> Callable[P, R | None]:
        @wraps(method)
        def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
            try:
                return method(*args, **kwargs)
            except Exception as error:
                owner: Any = args[0]
                with suppress(RecursionError):
                    owner.report.crashed(doing, error)
                return None

        return call

    return guard
