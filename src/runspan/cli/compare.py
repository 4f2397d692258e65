"""`runspan compare`."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from runspan._core.privacy.policy import Privacy
from runspan._read.evaluators import verdict
from runspan._read.evaluators.cases import Side
from runspan._read.evaluators.comparing import Comparison
from runspan._read.loading.trace_gate import TraceGate
from runspan._read.loading.whole_spans import EVERYTHING
from runspan._read.traces import choosing
from runspan._read.traces.run import Run
from runspan._record.coding_agents.report import counted
from runspan._send.sinks.console import printable
from runspan.cli import inputs, messages, output_files, pages, table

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
    source = inputs.Inputs.of(given)
    if old and new and old != new:
        before, after = Side(_named(old), key), Side(_named(new), key)
        plan = [(source, [(before, old), (after, new)])]
    elif len(source.paths) == 2 and not (old or new):
        before, after = (Side(click.format_filename(path), key) for path in source.paths)
        first, second = (replace(source, paths=[path]) for path in source.paths)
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
    objections = found.objections(by_mean=fail_on == "mean")
    for note in verdict.notes(found):
        messages.say(note)
    if as_json:
        click.echo(printable(msgspec.json.encode(found.as_data()).decode()))
    elif found.paired:
        click.echo("\n".join(_lines(found, objections)))
    if html is not None:
        from runspan._read.evaluators import comparison_page  # It loads jinja2.

        pages.write(html, comparison_page.render(found, objections, title=source.title))
    raise click.exceptions.Exit(int(bool(objections)))


def _named(labels: Labels) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())


def _fill(
    sides: list[tuple[Side, Labels]], source: inputs.Inputs, html: Path | None, shown: Privacy
) -> None:
    """Reads the runs, and adds each to the sides whose labels it has.

    `shown` is what a page may have of a coding agent's session.
    """
    traced, sessions = TraceGate(EVERYTHING, "tracer"), TraceGate(shown, "session")
    limit = pages.Limit("--since")
    for run in source.choice.runs(source.load_all(privacy=EVERYTHING, but=html).traces()):
        chosen = [side for side, labels in sides if choosing.has_labels(run, labels)]
        on_page = None
        if chosen and html:
            on_page = Run(sessions.admit(traced.admit(limit.admit(run._trace))))
        for side in chosen:
            side.add(run, on_page)
    if source.choice.given and not any(side.runs for side, _ in sides):
        source.say_no_run()


def _lines(found: Comparison, objections: list[str]) -> Iterator[str]:
    findings = found.findings()
    if findings:
        yield f"Worse: {counted(len(findings), 'case')}"
        for case, reasons in list(findings.items())[:_CASES_SAID]:
            yield table.fitted(f"  {printable(' '.join(case[:400].split()))}")
            yield from (table.fitted(f"    {printable(reason)}") for reason in reasons)
        if more := max(len(findings) - _CASES_SAID, 0):
            yield f"  and {more:,} more, which --json and --html list"
        yield ""
    if found.scores or found.label_pairs:
        yield from map("\n".join, table.aligned(list(verdict.rows(found))))
        yield ""
    for sentence in (*verdict.sentences(found), verdict.conclusion(found, objections)):
        yield from textwrap.wrap(printable(sentence), table.WIDTH)
