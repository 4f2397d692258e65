"""Draws spans in the terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TextIO

from rich.console import Console
from rich.text import Text

from runspan._read.traces import folding, numbers, rows, summary
from runspan._read.traces.rows import Row
from runspan._read.traces.trace import Trace
from runspan._record.coding_agents.report import counted
from runspan._send.sinks.console import printable

_COLOURS = {"done": "green", "failed": "red", "abandoned": "red"}
_TIME, _TOKENS = 8, 13
_IN_ASCII = str.maketrans("…│└├█░★✗○·→", ".|`+#:*xo->")
_NAMED_MODELS = 2
_SIDES = ("input", "output")
_LEAST_TOOL_TIME_NS = 10**7


def draw(
    traces: Sequence[Trace],
    *,
    file: TextIO | None = None,
    failed: bool = False,
    depth: int | None = None,
    fold: bool = True,
) -> None:
    found = [row for trace in traces for row in trace.rows]
    console = Console(file=file or sys.stdout, highlight=False, soft_wrap=True)
    width = min(max(console.width, 50), 140)
    shown, figures = rows.chosen(found, failed, depth), summary.of(traces)
    headings = {heading.trace_id: heading for heading in figures.runs}
    drawn = [*_waterfall(shown, headings, fold, width)] if shown else [Text("Nothing failed.")]
    drawn += [Text(), *_summary(figures, any(row.estimated for row in found))]
    for line in drawn:
        line.rstrip()
        line.truncate(width, overflow="ellipsis")
    write(drawn, console)


def write(drawn: Iterable[Text], console: Console) -> None:
    whole = Text("\n").join(drawn)
    if console.options.ascii_only:
        whole.plain = whole.plain.translate(_IN_ASCII)
    console.print(whole)


def heading_lines(heading: summary.Heading) -> Iterator[Text]:
    started = datetime.fromtimestamp(heading.start_ns // 10**9).astimezone()
    models = ", ".join(heading.models[:_NAMED_MODELS])
    if len(heading.models) > _NAMED_MODELS:
        models += ", …"
    facts = filter(None, (heading.agent, f"{started:%Y-%m-%d %H:%M:%S %Z}", models))
    yield Text(printable(" · ".join(fact[:80] for fact in facts)), "bold")
    if heading.session:
        yield Text(printable(f"session {heading.session[:200]}"), "dim")


def _waterfall(
    shown: list[Row], headings: dict[str, summary.Heading], fold: bool, width: int
) -> Iterator[Text]:
    bar_width = (width - _TIME - _TOKENS) * 3 // 10
    name_width = width - _TIME - _TOKENS - bar_width - 2
    extents: dict[str, tuple[int, int]] = {}
    for row in shown:
        first, last = extents.get(row.trace_id, (row.start_ns, 0))
        extents[row.trace_id] = min(first, row.start_ns), max(last, row.end_ns)
    trace_id = None
    for line in folding.lines(shown, fold, name_width // 4):
        row, many = line.rows[0], len(line.rows)
        if row.trace_id != trace_id:
            if trace_id is not None:
                yield Text()
            trace_id = row.trace_id
            yield from heading_lines(headings[trace_id])
            titles = f"trace {trace_id}".ljust(name_width + 1 + bar_width + _TIME)
            yield Text(titles + "tokens in/out".rjust(_TOKENS + 1), "dim")
        name = f"… {many} more {row.name}" if many > 1 else row.name
        text = Text().append(line.guides, "dim")
        text.append(printable(name[:200]), "dim" if many > 1 else "")
        text.truncate(name_width, overflow="ellipsis", pad=True)
        text.append(" " + _bar(line.rows, extents[trace_id], bar_width), _colour(row))
        took_ns = sum(each.duration_ns for each in line.rows)
        took = numbers.duration(took_ns, estimated=any(each.estimated for each in line.rows))
        yield text.append(took.rjust(_TIME)).append(_tokens(line.rows).rjust(_TOKENS + 1), "cyan")
        for note, style in _notes(row) if many == 1 else ():
            yield Text.assemble((line.under, "dim"), (printable(note), style))


def _colour(row: Row) -> str:
    return _COLOURS.get(row.outcome, "yellow")


def _bar(group: list[Row], extent: tuple[int, int], width: int) -> str:
    """The bar for some rows, placed within the trace's `extent` in time."""
    first, span = extent[0], max(extent[1] - extent[0], 1)
    start = min((group[0].start_ns - first) * width // span, width - 1)
    end = round((max(row.end_ns for row in group) - first) * width / span)
    return (" " * start + ("░" if group[0].estimated else "█") * max(end - start, 1)).ljust(width)


def _tokens(group: list[Row]) -> str:
    usages = [row.usage for row in group if row.usage]
    sides = [[n for usage in usages if (n := getattr(usage, side)) is not None] for side in _SIDES]
    if not any(sides):
        return ""
    return "/".join(numbers.short(sum(side)) if side else "?" for side in sides)


def _cost(cost: float, *, complete: bool, estimated: bool) -> str:
    amount = numbers.dollars(cost) if complete else f"at least {numbers.dollars(cost)}"
    return f"cost {amount} (estimated)" if estimated else f"cost {amount}"


def _notes(row: Row) -> Iterator[tuple[str, str]]:
    """The lines under a row, each with its style: failure, cost, warnings and scores."""
    if row.outcome != "done":
        said = " ".join((row.error_message or "")[:400].split())
        text = ": ".join(filter(None, (row.outcome, row.error_type, said)))
        yield f"{'✗' if row.outcome in rows.TROUBLE else '○'} {text}", _colour(row)
    if row.usage and row.usage.cost and row.depth == 0:
        yield (
            _cost(row.usage.cost, complete=row.cost_complete, estimated=row.cost_estimated),
            "cyan",
        )
    for code in row.warnings:
        yield f"! {code}", "yellow"
    for given in row.scores:
        score = given.score
        words = (
            "★",
            score.words,
            score.by and f"by {score.by}",
            "(late)" if given.is_late else None,
        )
        yield " ".join(filter(None, words)), "magenta"


def _time(split: summary.TimeSplit) -> list[str]:
    """The line that splits the time among the model, the tools and waiting.

    A file that shows no model calls cannot tell the model's time from waiting.
    """
    parts = {"model": split.model_ns, "tools": split.tools_ns, "waiting": split.waiting_ns}
    if not split.model_ns:
        parts = {"tools": split.tools_ns, "model and waiting": split.waiting_ns}
    whole = sum(parts.values())
    said = (f"{name} {numbers.duration(ns)} ({ns / whole:.0%})" for name, ns in parts.items())
    return [", ".join(said)] if split.model_ns or split.tools_ns > _LEAST_TOOL_TIME_NS else []


def _spending(figures: summary.Summary) -> list[str]:
    spent = [
        (s["model"], s.get("input_tokens"), s.get("output_tokens")) for s in figures.tokens_by_model
    ]
    spent = [counts for counts in spent if any(counts[1:])]
    if len(spent) > 1:
        spent.append(("in all", figures.input_tokens, figures.output_tokens))

    def whole(count: int | None) -> str:
        return "?" if count is None else f"{count:,}"

    lines = [f"{whole(given):>7} in, {whole(made)} out  {model}" for model, given, made in spent]
    if lines and not figures.usage_complete:
        lines[-1] += ", and more that is not known"
    return lines


def _summary(figures: summary.Summary, estimated: bool) -> Iterator[Text]:
    timed = [
        (s.name, numbers.duration(s.duration_ns, estimated=s.estimated)) for s in figures.slowest
    ]
    sections = {
        "Time": _time(figures.time),
        "Slowest": [f"{took:>7}  {name}" for name, took in timed if took != "~"],
        "Failed tools": [f"{count:>7}  {name}" for name, count in figures.failed_tools.items()],
        "Tokens": _spending(figures),
    }
    for title, entries in sections.items():
        for place, entry in enumerate(entries):
            yield Text.assemble((f"{'' if place else title:<13}", "bold"), printable(entry[:200]))
    closing = [f"{counted(figures.spans, 'span')} in {counted(figures.traces, 'trace')}"]
    if figures.cost:
        complete = figures.cost_complete
        closing.append(_cost(figures.cost, complete=complete, estimated=figures.cost_estimated))
    if estimated:
        closing.append("~ and ░ mark estimated times")
    yield Text("; ".join(closing), "dim")
