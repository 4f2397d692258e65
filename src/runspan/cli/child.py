"""A command that runs as if it were not wrapped, with a copy of its output to read."""

from __future__ import annotations

import io
import os
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_STDOUT = 1
_POLL_S = 0.1
# A server that the command leaves behind may hold the pipe open for ever.
_LINGER_S = 1.0
_LINGER_BYTES = 16 * 2**20


class Child(io.RawIOBase):
    """Runs a command. Reading this gives its output, which has also gone to our own stdout."""

    def __init__(self, argv: Sequence[str], *, variables: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            argv, stdout=subprocess.PIPE, close_fds=False, env={**os.environ, **variables}
        )
        assert self._process.stdout is not None
        self._pipe = self._process.stdout
        self._waited = 0.0
        self._late_bytes = 0
        numbers = [getattr(signal, name) for name in _FORWARDED]
        heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._forward) for number in heeded}

    def _forward(self, number: int, frame: Any) -> None:
        """Passes a signal on to the command."""
        # A terminal sends these two to the command as well, and twice would mean more than once.
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():
            self._process.send_signal(number)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while (
            not self._pipe.closed and self._waited < _LINGER_S and self._late_bytes < _LINGER_BYTES
        ):
            exited, began = self._process.poll() is not None, monotonic()
            ready = select.select([self._pipe], [], [], _POLL_S)[0]
            if exited:
                self._waited += monotonic() - began
            if ready:
                size = os.readv(self._pipe.fileno(), [buffer])
                if exited:
                    self._late_bytes += size
                self._pass_on(memoryview(buffer)[:size])
                return size
        return 0

    def _pass_on(self, data: memoryview) -> None:
        """Writes the command's output to our own standard output."""
        try:
            while data:
                select.select([], [_STDOUT], [])
                try:
                    data = data[os.write(_STDOUT, data) :]
                except BlockingIOError:  # The command has made a shared terminal non-blocking.
                    continue
        except OSError:
            self._pipe.close()  # The command meets the broken pipe, as it would have.

    def wait(self) -> int:
        """The exit code, or minus the signal that killed the command."""
        while self.read(2**16):
            pass
        return self._process.wait()

    def close(self) -> None:
        if hasattr(self, "_handlers") and self._process.poll() is not None:
            self._pipe.close()
            while self._handlers:
                signal.signal(*self._handlers.popitem())


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
