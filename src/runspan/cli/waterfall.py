"""Draws spans in the terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from opentelemetry.sdk.trace import ReadableSpan
from rich.console import Console
from rich.text import Text

from runspan.importers.report import counted
from runspan.sinks.console import printable
from runspan.traces import folding, rows, summary
from runspan.traces.rows import Row

_COLOURS = {"done": "green", "failed": "red", "abandoned": "red"}
_TIME, _TOKENS = 8, 13
_IN_ASCII = str.maketrans("…│└├█░★✗", ".|`+#:*x")
_UNKNOWN_BELOW_NS = 10**7  # An estimate this short only keeps records in their order.


def draw(
    spans: Iterable[ReadableSpan],
    *,
    file: TextIO | None = None,
    failed: bool = False,
    depth: int | None = None,
    fold: bool = True,
) -> None:
    found = rows.of(spans)
    if not found:
        return
    console = Console(file=file or sys.stdout, highlight=False, soft_wrap=True)
    width = min(max(console.width, 50), 140)
    shown = rows.chosen(found, failed, depth)
    drawn = [*_waterfall(shown, fold, width)] if shown else [Text("Nothing failed.")]
    drawn += [Text(), *_summary(summary.of(found), any(row.estimated for row in found))]
    for line in drawn:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    whole = Text("\n").join(drawn)
    if console.options.ascii_only:
        whole.plain = whole.plain.translate(_IN_ASCII)
    console.print(whole)


def _waterfall(shown: list[Row], fold: bool, width: int) -> Iterator[Text]:
    bar_width = (width - _TIME - _TOKENS) * 3 // 10
    name_width = width - _TIME - _TOKENS - bar_width - 2
    extents: dict[str, tuple[int, int]] = {}
    for row in shown:
        first, last = extents.get(row.trace_id, (row.start_ns, 0))
        extents[row.trace_id] = min(first, row.start_ns), max(last, row.start_ns + row.duration_ns)
    trace_id = None
    for line in folding.lines(shown, fold, name_width // 4):
        row, many = line.rows[0], len(line.rows)
        if row.trace_id != trace_id:
            yield from [Text()] * (trace_id is not None)
            trace_id = row.trace_id
            heading = f"trace {trace_id}".ljust(name_width + 1 + bar_width + _TIME)
            yield Text(heading + "tokens in/out".rjust(_TOKENS + 1), "dim")
        name = f"… {many} more {row.name}" if many > 1 else row.name
        text = Text.assemble(
            (line.guides, "dim"), (printable(name[:200]), "dim" if many > 1 else "")
        )
        text.truncate(name_width, overflow="ellipsis", pad=True)
        text.append(
            " " + _bar(line.rows, extents[trace_id], bar_width), _COLOURS.get(row.outcome, "yellow")
        )
        took = _duration(sum(r.duration_ns for r in line.rows), any(r.estimated for r in line.rows))
        yield text.append(took.rjust(_TIME)).append(_tokens(line.rows).rjust(_TOKENS + 1), "cyan")
        for note, style in _notes(row) if many == 1 else ():
            yield Text.assemble((line.under, "dim"), (printable(note), style))


def _bar(group: list[Row], extent: tuple[int, int], width: int) -> str:
    first, span = extent[0], max(extent[1] - extent[0], 1)
    start = min((group[0].start_ns - first) * width // span, width - 1)
    end = round((max(row.start_ns + row.duration_ns for row in group) - first) * width / span)
    return (" " * start + ("░" if group[0].estimated else "█") * max(end - start, 1)).ljust(width)


def _duration(ns: int, estimated: bool) -> str:
    seconds, mark = ns / 1e9, "~" * estimated
    if estimated and ns < _UNKNOWN_BELOW_NS:
        return "~"
    if seconds < 1:
        return f"{mark}{seconds * 1000:.{int(seconds < 0.01)}f}ms"
    for limit, size, unit in ((120, 1, "s"), (7200, 60, "m"), (172_800, 3600, "h")):
        if seconds < limit:
            return f"{mark}{seconds / size:.1f}{unit}"
    return f"{mark}{seconds / 86_400:.0f}d"


def _short(count: int) -> str:
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if count >= size * (10 if unit == "k" else 1):
            return f"{count / size:.1f}{unit}"
    return str(count)


def _tokens(group: list[Row]) -> str:
    sides = [
        [n for row in group if (n := getattr(row, f)) is not None]
        for f in ("input_tokens", "output_tokens")
    ]
    return "/".join(_short(sum(side)) if side else "?" for side in sides) if any(sides) else ""


def _cost(cost: float) -> str:
    return f"cost {cost:.2f}" if cost >= 1 else f"cost {cost:.4f}"


def _notes(row: Row) -> Iterator[tuple[str, str]]:
    if row.outcome != "done":
        said = " ".join((row.error_message or "")[:400].split())
        text = ": ".join(filter(None, (row.outcome, row.error_type, said)))
        yield (
            f"{'✗' if row.outcome in rows.TROUBLE else '○'} {text}",
            _COLOURS.get(row.outcome, "yellow"),
        )
    if row.cost and row.depth == 0:
        yield _cost(row.cost), "cyan"
    for code in row.warnings:
        yield f"! {code}", "yellow"
    for score in row.scores:
        value = "" if score.value is None else f"{score.value:g}"
        yield (
            " ".join(filter(None, ("★", score.name, value, score.label, "(late)" * score.late))),
            "magenta",
        )


def _summary(figures: summary.Summary, estimated: bool) -> Iterator[Text]:
    timed = [(step, _duration(step.duration_ns, step.estimated)) for step in figures.slowest]
    spent = [(s.model, s.input_tokens, s.output_tokens) for s in figures.tokens_by_model]
    totals = figures.input_tokens, figures.output_tokens
    if any(totals) and totals not in [counts[1:] for counts in spent]:
        spent.append(("in all", *totals))
    sections = {
        "Slowest": [f"{took:>7}  {step.name}" for step, took in timed if took != "~"],
        "Failed tools": [f"{count:>7}  {name}" for name, count in figures.failed_tools.items()],
        "Tokens": [f"{given:>7,} in, {made:,} out  {model}" for model, given, made in spent],
    }
    for title, entries in sections.items():
        for place, entry in enumerate(entries):
            yield Text.assemble((f"{'' if place else title:<13}", "bold"), printable(entry[:200]))
    closing = [f"{counted(figures.spans, 'span')} in {counted(figures.traces, 'trace')}"]
    closing += [_cost(figures.cost)] * bool(figures.cost) + [
        "~ and ░ mark estimated times"
    ] * estimated
    yield Text("; ".join(closing), "dim")
