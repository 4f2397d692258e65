"""A running agent's output, traced as it arrives."""

from __future__ import annotations

import secrets
import threading
import time
from typing import Any

from runspan._core import arguments, lines
from runspan._core.faults import guarded
from runspan._core.lines import Line
from runspan._read.loading.formats import Reader
from runspan._read.loading.recorders import ToTelemetry
from runspan._record.coding_agents import claude_sdk
from runspan._record.coding_agents.report import Report
from runspan._record.coding_agents.steps import Source
from runspan._record.scopes.ref import Ref
from runspan._record.scopes.scope import Scope, current_scope
from runspan._record.telemetry import Telemetry


class Feed:
    """Traces one agent process under `parent`, or else under the scope that is current now.

    The format is recognised from the records unless `format` names it. Only the constructor raises.
    """

    def __init__(
        self,
        telemetry: Telemetry,
        *,
        parent: Scope | Ref | str | dict[str, str] | None = None,
        format: str | None = None,
    ) -> None:
        arguments.has_method("telemetry", telemetry, "emit", "a Telemetry")
        self.report = telemetry._report
        self._recorder = ToTelemetry(telemetry, parent or current_scope())
        self._source = Source(recorder=self._recorder, salt=secrets.token_hex(16), live=True)
        self._reader = Reader(self._source, format, time.time_ns())
        self._lock = threading.RLock()
        self._lines = 0
        self._closed = False

    @guarded("reading an agent's output")
    def feed(self, output: Any) -> None:
        """Takes whole lines as text or bytes, a parsed record, or a Claude Agent SDK message."""
        if isinstance(output, bytes | bytearray):
            output = output.decode(errors="replace")
        if not isinstance(output, str):
            record = output if isinstance(output, dict) else claude_sdk.record_of(output)
            self._take(Line(self._lines + 1, record, ""))
            return
        for text in output.removesuffix("\n").split("\n"):
            if text.strip():
                self._take(lines.line_of(self._lines + 1, text))
            else:
                self._lines += 1

    @guarded("reading an agent's output")
    def _take(self, line: Line) -> None:
        with self._lock:
            self._lines = line.number
            if self._closed:
                self.report("feed() came after close(); it is ignored")
            else:
                self._reader.take(line, time.time_ns())

    def close(self, exit_code: int | None = None) -> Report:
        """Ends what is open. A positive `exit_code` fails a run that did not say how it ended."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._finish(exit_code)
        return self._source.report

    @guarded("ending an agent's run")
    def _finish(self, exit_code: int | None) -> None:
        self._reader.finish(exit_code)
        self._recorder.finish()

    def __enter__(self) -> Feed:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
