"""Tables that fit 80 columns, and the report as one."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from rich.cells import cell_len, set_cell_size

from runspan._read.traces import numbers
from runspan._read.traces.figures import Tally
from runspan._read.traces.trace import SAMPLE_NOTE
from runspan._send.sinks.console import printable

WIDTH = 80

_UNKNOWN = "-"
_Data = dict[str, Any]


def _count(name: str) -> Callable[[_Data], str]:
    return lambda data: numbers.short(data[name])


def _tokens(name: str) -> Callable[[_Data], str]:
    def cell(data: _Data) -> str:
        known = data[name]
        if known is None:
            return _UNKNOWN
        return numbers.short(known) + ("+" if data["uncounted_calls"] else "")

    return cell


def _cost(data: _Data) -> str:
    known = data["cost"]
    if known is None:
        return _UNKNOWN
    return numbers.dollars(known) + ("+" if data["unpriced_calls"] else "")


def _cached_share(data: _Data) -> str:
    cached, whole = data["cache_read_tokens"], data["input_tokens"]
    return f"{cached / whole:.0%}" if cached is not None and whole else _UNKNOWN


def _time(name: str) -> Callable[[_Data], str]:
    return lambda data: _UNKNOWN if data[name] is None else numbers.duration(data[name] * 1e9)


_RUNS = (("runs", _count("runs")), ("failed", _count("failed_runs")))
_CALLS = (("calls", _count("model_calls")),)
_TOOLS = (("tools", _count("tool_calls")), ("failed", _count("failed_tool_calls")))
_SPENT = (
    ("in", _tokens("input_tokens")),
    ("cache", _cached_share),
    ("out", _tokens("output_tokens")),
    ("cost $", _cost),
)
_TIMES = (("p50", _time("p50_s")), ("p95", _time("p95_s")))
_COLUMNS = {
    "model": (_RUNS[0], *_CALLS, *_SPENT, *_TIMES),
    "tool": (_RUNS[0], *_TOOLS, *_TIMES),
    "error": (("failures", _count("failures")), *_RUNS),
}


def lines(tally: Tally, *, priced: bool) -> Iterator[str]:
    """The lines of a report's table, with its notes."""
    by = tally.by
    columns = _COLUMNS.get(by, (*_RUNS, *_CALLS, *_TOOLS, *_SPENT, *_TIMES))
    groups = [(key or "(none)", group.as_data()) for key, group in tally.largest_first()]
    total = tally.total.as_data() | {"failures": sum(g.failures for g in tally.groups.values())}
    if by in ("model", "tool", "agent"):  # The total's times are of runs, and these are not.
        total |= {"p50_s": None, "p95_s": None}
    groups.append(("total", total))
    rows = [(name, [cell(data) for _, cell in columns]) for name, data in groups]
    heading, *drawn = aligned([(by, [title for title, _ in columns]), *rows])
    yield from heading
    for row, (_, data) in zip(drawn, groups, strict=True):
        yield from row
        for score, given in data["scores"].items():
            mean = "" if given["mean"] is None else f"mean {given['mean']:.3g}, "
            yield fitted(f"  {printable(score):.40}: {mean}{given['count']} scored")
            yield from label_lines(given)
    for note in _notes(tally, total, priced=priced):
        yield from textwrap.wrap(note, WIDTH)


def label_lines(score: _Data) -> list[str]:
    """How often a score has each label, the commonest first."""
    counts = ", ".join(f"{count:,} {label}" for label, count in score.get("labels", {}).items())
    indent = " " * 4
    return textwrap.wrap(
        printable(counts), WIDTH, initial_indent=indent, subsequent_indent=indent, max_lines=3
    )


def aligned(rows: list[tuple[str, list[str]]]) -> Iterator[list[str]]:
    """The lines of each row, which has a name and figures. A long name gets a line of its own."""
    names = [printable(name) for name, _ in rows]
    widths = [max(map(len, column)) for column in zip(*(cells for _, cells in rows), strict=True)]
    longest = max(map(cell_len, names))
    gap = 2 if longest + sum(widths) + 2 * len(widths) <= WIDTH else 1
    name_width = max(min(longest, WIDTH - sum(widths) - gap * len(widths)), 0)
    for name, (_, cells) in zip(names, rows, strict=True):
        figures = "".join(
            cell.rjust(width + gap) for cell, width in zip(cells, widths, strict=True)
        )
        if cell_len(name) > name_width:
            yield [fitted(name), (" " * name_width + figures).rstrip()]
        else:
            yield [(set_cell_size(name, name_width) + figures).rstrip()]


def fitted(line: str) -> str:
    """The line, cut to the terminal's width."""
    return line if cell_len(line) <= WIDTH else set_cell_size(line, WIDTH - 3) + "..."


def _notes(tally: Tally, total: _Data, *, priced: bool) -> Iterator[str]:
    if tally.is_sample:
        yield SAMPLE_NOTE
    if tally.unfinished:
        yield f"Unfinished runs have no outcome or time yet: {tally.unfinished:,}."
    if tally.by in ("tool", "error"):
        return
    if total["uncounted_calls"]:
        yield f"+ Tokens are unknown for {total['uncounted_calls']:,} of the calls."
    if total["unpriced_calls"]:
        advice = "" if priced or tally.is_estimated else " --prices estimates it."
        yield f"+ The cost is unknown for {total['unpriced_calls']:,} of the calls.{advice}"
    if tally.is_estimated:
        yield "Some costs are estimates from list prices."
