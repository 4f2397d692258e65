"""The formats by name, and the reader that recognises one from its records."""

from __future__ import annotations

from collections import deque

from runspan._core import arguments
from runspan._core.lines import Line, Record
from runspan._read.loading.traced import RecordingFile, SpanFile, Traced, TraceFile
from runspan._record.coding_agents.claude_stream import ClaudeStream
from runspan._record.coding_agents.claude_transcript import ClaudeTranscript
from runspan._record.coding_agents.codex_exec import CodexExec
from runspan._record.coding_agents.codex_rollout import CodexRollout
from runspan._record.coding_agents.copilot import CopilotEvents
from runspan._record.coding_agents.gemini_chat import GeminiChat
from runspan._record.coding_agents.gemini_stream import GeminiStream
from runspan._record.coding_agents.iflow import IflowTranscript
from runspan._record.coding_agents.opencode import OpenCodeExport, OpenCodeRun
from runspan._record.coding_agents.parser import Parser
from runspan._record.coding_agents.pi import PiSession
from runspan._record.coding_agents.qwen import QwenStream, QwenTranscript
from runspan._record.coding_agents.records import time_of
from runspan._record.coding_agents.steps import Moment, Source, digest

# A format that borrows another's records comes before it.
_PARSERS: tuple[type[Parser], ...] = (
    GeminiStream,
    GeminiChat,
    QwenStream,
    QwenTranscript,
    IflowTranscript,
    ClaudeStream,
    ClaudeTranscript,
    CodexExec,
    CodexRollout,
    CopilotEvents,
    OpenCodeRun,
    OpenCodeExport,
    PiSession,
    TraceFile,
    RecordingFile,
    SpanFile,
)
FORMATS = {parser.name: parser for parser in _PARSERS}

_LOOKAHEAD_LINES = 1000
_LOOKAHEAD_CHARS = 8 * 2**20
_SALTING_RECORDS = 8


def recognise(record: Record | None) -> type[Parser] | None:
    """The parser whose format has such a record, or None."""
    return next((parser for parser in _PARSERS if record and parser.recognises(record)), None)


class Reader:
    """Recognises an input's format, and gives its lines to that format's parser.

    Holds lines back until it knows their format and, if they are not live, their first time.

    `start_ns` stands in for that time where the input has none.
    """

    def __init__(self, source: Source, format: str | None, start_ns: int) -> None:
        if format is not None:
            arguments.one_of("format", format, FORMATS)
        self.source = source
        self.parser: Parser | None = None
        self._forced = format is not None
        self._format = FORMATS[format] if format else None
        self._start_ns = start_ns
        self._held: deque[tuple[Line, int | None]] = deque()
        self._held_chars = 0
        self._first_ns: int | None = None
        self._last: Line | None = None

    def take(self, line: Line, arrived: int | None = None) -> None:
        self._last, parser = line, self.parser
        if parser is None:
            self._hold(line, arrived)
        elif not parser.take(line, arrived):
            other = None if self._forced else recognise(line.record)
            if other is None or isinstance(parser, other):
                parser.skip(line)
            else:  # a script ran one agent and then another
                parser.finish()
                self.parser, self._format, self._first_ns = None, other, None
                self._start_ns = parser.now.ns
                self._hold(line, arrived)

    def _hold(self, line: Line, arrived: int | None) -> None:
        """Keeps a line until the format and the first time are known, within a limit."""
        self._held.append((line, arrived))
        self._held_chars += len(line.text)
        self._format = self._format or recognise(line.record)
        self._first_ns = self._first_ns or arrived or time_of(line.record or {})
        full = len(self._held) > _LOOKAHEAD_LINES or self._held_chars > _LOOKAHEAD_CHARS
        if self._format is not None and (
            self._first_ns or full or issubclass(self._format, Traced)
        ):
            self._begin(self._format)
        elif full:
            self._give_up_oldest()

    def _give_up_oldest(self) -> None:
        line, _ = self._held.popleft()
        self._held_chars -= len(line.text)
        if line.record is None:
            self.source.report._cannot_read(line)
        else:
            self.source.report._skip(line.record.get("type", "no type"))

    def _begin(self, format: type[Parser]) -> None:
        """Makes the parser, and gives it the lines that were held."""
        held, self._held, self._held_chars = self._held, deque(), 0
        first = [line.text.strip() for line, _ in held if recognise(line.record) is format]
        self.source.salt += digest(
            "".join(text[text.find("{") :][:2000] for text in first[:_SALTING_RECORDS])
        )
        self.source.report.format = format.name
        # Records with no time move the clock on a little, and must not pass the first true time.
        start = (self._first_ns or self._start_ns) - len(held) * 1000
        self.parser = format(self.source, Moment(start, estimated=True))
        for line, arrived in held:
            self.take(line, arrived)

    def finish(self, exit_code: int | None = None) -> None:
        while self.parser is None and self._format is not None and self._held:
            self._begin(self._format)
        while self._held:
            self._give_up_oldest()
        if self.parser is not None:
            self.parser.finish(exit_code)
        last = self._last
        if last is not None and last.record is None and not last.oversized:
            self.source.report.torn = last.text.lstrip().startswith("{")
