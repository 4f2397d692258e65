"""`runspan compare`."""

from __future__ import annotations

import dataclasses
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from runspan.cli import inputs, messages, numbers, output_files, pages, table
from runspan.coding_agents.report import counted
from runspan.evaluators import Run
from runspan.evaluators.comparing import Comparison, Side
from runspan.evaluators.finding import runs_of
from runspan.importers.leaving import TraceGate
from runspan.importers.saving import EVERYTHING
from runspan.privacy.policy import Privacy
from runspan.sinks.console import printable
from runspan.traces import choosing

Labels = dict[str, str]

_CASES_SAID = 40


def _labels(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Labels:
    found = [re.fullmatch(r"label:([^=]+)=(.*)", each, re.DOTALL) for each in given]
    if not all(found):
        raise click.BadParameter("give label:NAME=VALUE")
    return {each[1]: each[2] for each in found if each}


def _label(context: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    if given is not None and not re.fullmatch(r"label:.+", given):
        raise click.BadParameter("give label:NAME")
    return given and given.removeprefix("label:")


_SIDE: dict[str, Any] = {"metavar": "label:NAME=VALUE", "multiple": True, "callback": _labels}


@click.command("compare")
@click.option("--old", **_SIDE, help="The old runs, if both sides are in one place.")
@click.option("--new", **_SIDE, help="The new runs.")
@click.option(
    "--key", metavar="label:NAME", callback=_label, help="Pair by this, and not by question."
)
@click.option(
    "--fail-on",
    type=click.Choice(["case", "mean"]),
    default="case",
    show_default=True,
    help="With mean, a score fails only if its whole interval is on the wrong side.",
)
@click.option("--lower-is-better", metavar="NAME", multiple=True, help="Turn this score round.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as data.")
@pages.HTML
@click.option("--content", is_flag=True, help="Put a session's prompts and answers on the page.")
@click.option("--tool-content", is_flag=True, help="Put a session's tool values on the page.")
@inputs.options
def command(
    *,
    old: Labels,
    new: Labels,
    key: str | None,
    fail_on: str,
    lower_is_better: tuple[str, ...],
    as_json: bool,
    html: Path | None,
    content: bool,
    tool_content: bool,
    **given: Any,
) -> None:
    """Compare two versions case by case, and fail if a case got worse.

    Give OLD and NEW as two files or folders, or choose both sides with --old and --new.
    """
    source = inputs.Inputs(**given)
    before, after = Side(key), Side(key)
    if old and new and old != new:
        plan = [(source, [(before, old), (after, new)])]
    elif len(source.paths) == 2 and not (old or new):
        first, second = (dataclasses.replace(source, paths=[path]) for path in source.paths)
        plan = [(first, [(before, {})]), (second, [(after, {})])]
    else:
        raise click.UsageError(
            "give two paths, OLD and NEW, or different labels as --old and --new"
        )
    if html is not None:
        output_files.refuse_to_destroy(html, "page", source.paths)
    shown = replace(
        EVERYTHING, content=content, tool_content=tool_content, failed_tool_content=tool_content
    )
    for place, sides in plan:
        _fill(sides, place, html, shown)
    found = Comparison(before, after, lower_is_better)
    passes = found.passes(by_mean=fail_on == "mean")
    notes = list(_notes(found, key))
    for note in notes:
        messages.say(note)
    if as_json:
        click.echo(printable(msgspec.json.encode(found.as_data()).decode()))
    elif found.paired:
        click.echo("\n".join(_lines(found, passes=passes)))
    if html is not None:
        from runspan.evaluators import comparison_page  # It loads jinja2.

        rows = list(_rows(found)) if found.paired else []
        page = comparison_page.render(
            found, title=source.title, rows=rows, notes=notes, passes=passes
        )
        pages.write(html, page)
    raise click.exceptions.Exit(int(not passes))


def _fill(
    sides: list[tuple[Side, Labels]], source: inputs.Inputs, html: Path | None, shown: Privacy
) -> None:
    """`shown` is what a page may have of a coding agent's session."""
    traced, sessions = TraceGate(EVERYTHING, "tracer"), TraceGate(shown, "session")
    limit = pages.Limit("--since")
    for run in runs_of(source.gather_all(privacy=EVERYTHING, but=html).traces(), source.since_ns):
        chosen = [side for side, labels in sides if choosing.has_labels(run, labels)]
        on_page = None
        if chosen and html:
            on_page = Run(sessions.admit(traced.admit(limit.admit(run._trace))))
        for side in chosen:
            side.add(run, on_page)


def _notes(found: Comparison, key: str | None) -> Iterator[str]:
    named = "question" if key is None else f"label {key!r}"
    advice = "; record content, or give --key label:NAME" * (key is None)
    for word, side in (("old", found.old), ("new", found.new)):
        if not side.runs:
            yield f"there is no {word} run"
        elif side.without_key:
            yield f"{side.without_key} of the {side.runs} {word} runs have no {named}{advice}"
    if not found.paired:
        yield f"nothing is compared, since no {named} is on both sides"
    elif not found.scores:
        yield "no score is compared, since no case has one on both sides; run `runspan evaluate`"
    for name in sorted(found.only_labels):
        yield f"{name!r} is not compared where its labels stand for no number"
    for name in set(found.lower_is_better) - found.scores.keys():
        yield f"--lower-is-better names {name!r}, and no such score is compared"


def _lines(found: Comparison, *, passes: bool) -> Iterator[str]:
    findings = found.findings()
    if findings:
        yield f"Worse: {counted(len(findings), 'case')}"
        for case, reasons in list(findings.items())[:_CASES_SAID]:
            yield table.fitted(f"  {printable(' '.join(case[:400].split()))}")
            yield from (table.fitted(f"    {printable(reason)}") for reason in reasons)
        if more := max(len(findings) - _CASES_SAID, 0):
            yield f"  and {more:,} more, which --json and --html list"
        yield ""
    yield from map("\n".join, table.aligned(list(_rows(found))))
    yield ""
    unpaired = f", and {len(found.only_new):,} only in the new runs" * bool(found.only_new)
    verdict = "Passed" if passes else "Failed"
    noise = " The worse cases are within the noise." * (passes and bool(findings))
    summary = f"{verdict}: {counted(len(found.paired), 'case')} paired{unpaired}.{noise}"
    yield from textwrap.wrap(summary, table.WIDTH)


def _rows(found: Comparison) -> Iterator[tuple[str, list[str]]]:
    yield "score", ["old", "new", "change", "95% interval", "better", "worse"]
    for name, score in found.scores.items():
        interval = "{:+.2g} to {:+.2g}".format(*score.interval) if score.interval else "-"
        means = [f"{score.old:.3g}", f"{score.new:.3g}", f"{score.change:+.3g}"]
        yield name, [*means, interval, str(len(score.better)), str(len(score.worse))]
    data, blank = found.as_data(), [""] * 4
    if None not in data["cost"].values():
        yield "cost $", [*map(numbers.dollars, data["cost"].values()), *blank]
    yield "p50", [*(numbers.duration(each * 1e9) for each in data["p50_s"].values()), *blank]
