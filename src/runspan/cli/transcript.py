"""Prints a run's conversation in the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from runspan._core.texts import parse_json
from runspan._read.traces import conversation, summary
from runspan._read.traces.conversation import ANSWERED, ASKED, Line
from runspan._read.traces.rows import Row, chosen
from runspan._read.traces.run import SPEAKERS
from runspan._read.traces.saved import SavedSpan
from runspan._read.traces.trace import Trace
from runspan._send.sinks.console import printable
from runspan.cli import waterfall

_STYLES = {"user": "bold blue", "assistant": "bold magenta"}
_TOOL_CHARS = 600


def draw(traces: Sequence[Trace], *, failed: bool, depth: int | None) -> None:
    drawn: list[Text] = []
    for trace in traces:
        pairs = [(row, trace.spans[row.span_id]) for row in chosen(trace.rows, failed, depth)]
        if not pairs:
            continue
        if drawn:
            drawn.append(Text())
        drawn += waterfall.heading_lines(summary.heading(trace.rows))
        last = None
        for level, line in _said(pairs):
            if line.text != last or line.speaker not in _STYLES:  # A parent restates its child.
                drawn += _drawn(line, level)
            last = line.text
    waterfall.write(drawn, Console(highlight=False, soft_wrap=True))


def _said(trace: list[tuple[Row, SavedSpan]]) -> Iterator[tuple[int, Line]]:
    """Each line with the number of tools above it. A scope's answer follows all beneath it."""
    ending: list[tuple[Row, list[Line]]] = []
    asked: set[Line] = set()
    for row, span in [*trace, (None, None)]:
        while ending and (row is None or ending[-1][0].depth >= row.depth):
            _, lines = ending.pop()
            yield from ((_level(ending), line) for line in lines)
        if row is None or span is None or row.repeats:
            continue
        level = _level(ending)
        if row.is_tool_call:
            arguments = "".join(line.text for line in conversation.lines(span, ASKED))
            yield level, Line(f"→ {row.tool}", _shortened(arguments))
            result = "".join(line.text for line in conversation.lines(span, ANSWERED))
            lines = [Line("result", _shortened(result))] if result else []
        elif row.kind not in SPEAKERS and ending:
            lines = []  # A step's value or a search's query is nobody's words.
        else:
            said = conversation.lines(span, ASKED)
            question = [line for line in said if line.speaker == "user"][-1:]
            if row.kind in ("workflow", "dispatch") and not question:
                question = _plain_words(span, ASKED)
            if question and (row.kind == "dispatch" or question[0] not in asked):
                asked.add(question[0])
                yield level, question[0]
            lines = [
                line for line in conversation.lines(span, ANSWERED) if line.speaker == "assistant"
            ]
            if row.kind in ("workflow", "dispatch") and not lines:
                lines = _plain_words(span, ANSWERED)
        if row.outcome != "done" and (row.is_tool_call or row.kind == "dispatch"):
            lines.append(Line(row.outcome, row.error_message or row.error_type or ""))
        ending.append((row, lines))


def _plain_words(span: SavedSpan, side: conversation.Side) -> list[Line]:
    """The question or the answer of a workflow that has it as a value, and not as messages."""
    has_messages = conversation.messages(span, side) is not None
    text = conversation.last_text(span, side)
    is_a_dump = not has_messages and type(parse_json(text or "")) in (dict, list)
    return [Line(side.role, text)] if text and not is_a_dump else []


def _level(above: list[tuple[Row, list[Line]]]) -> int:
    return sum(row.is_tool_call for row, _ in above)


def _shortened(text: str) -> str:
    more = len(text) - _TOOL_CHARS
    return f"{text[:_TOOL_CHARS]} … and {more:,} more characters" if more > 0 else text


def _drawn(line: Line, level: int) -> Iterator[Text]:
    indent = "│ " * level
    if line.speaker == "user":
        yield Text(indent, "dim")
    first, *rest = map(printable, line.text.expandtabs(4).splitlines() or [""])
    speaker = printable(line.speaker[:100]) + (": " if first or rest else "")
    yield Text.assemble((indent, "dim"), (speaker, _STYLES.get(line.speaker, "cyan")), first)
    for text in rest:
        yield Text.assemble((indent, "dim"), "  ", text)
