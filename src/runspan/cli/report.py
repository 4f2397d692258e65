"""`runspan report`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import msgspec

from runspan._read.loading.loader import LoadReport
from runspan._read.traces import figures, table_rows
from runspan._read.traces.figures import Tally
from runspan._read.traces.trace import SAMPLE_NOTE
from runspan._send.sinks.console import printable
from runspan.cli import flags, inputs, messages, output_files, table


def _keys(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> list[str]:
    if any(key not in figures.KEYS and not re.fullmatch(r"label:.+", key) for key in given):
        raise click.BadParameter(f"it must be one of: {', '.join(figures.KEYS)}")
    return list(dict.fromkeys(given))


@click.command("report")
@click.option(
    "--by",
    metavar="KEY",
    default=["model"],
    multiple=True,
    callback=_keys,
    show_default=True,
    help=f"Group by {', '.join(figures.KEYS)}. Repeat it for several tables.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as data.")
@click.option(
    "--rows",
    "rows_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="Also write one JSON line for each span.",
)
@flags.PRICES
@inputs.options
def command(
    *, by: list[str], as_json: bool, rows_path: Path | None, prices: bool, **given: Any
) -> None:
    """Sum up many runs' failures, tokens, cost, times and scores."""
    source = inputs.Inputs.of(given)
    if rows_path is not None:
        output_files.refuse_to_destroy(rows_path, "rows", source.paths)
    loader = source.load(but=rows_path, prices=prices, with_turns=rows_path is not None)
    has_read = bool(source.backend or loader.report.read)
    tallies = [Tally(key) for key in by]
    with ExitStack() as stack:
        out = None
        if rows_path is not None and has_read:
            out = stack.enter_context(output_files.replacing(rows_path))
        for trace in filter(source.choice.takes, loader.traces()):
            for tally in tallies:
                tally.add(trace)
            if out is not None:
                out.append(b"".join(table_rows.lines(trace)))
    inputs.say_what_was_missed(loader.report, skipped=not (as_json and has_read))
    has_runs = bool(tallies[0].total.runs)
    if has_read and not has_runs:
        source.say_no_run()
    is_unmatched = bool(source.choice.given) and not has_runs
    if as_json:
        click.echo(printable(_as_json(tallies, loader.report)))
    elif has_read and not is_unmatched:
        click.echo("\n\n".join("\n".join(table.lines(each, priced=prices)) for each in tallies))
    raise click.exceptions.Exit(int(is_unmatched or not has_read))


def _as_json(tallies: list[Tally], report: LoadReport) -> str:
    groupings = {
        tally.by: [{"key": key, **group.as_data()} for key, group in tally.largest_first()]
        for tally in tallies
    }
    document = {
        "version": 1,
        "total": tallies[0].total.as_data(),
        "groups": groupings[tallies[0].by],
        **({"groups_by": groupings} if len(tallies) > 1 else {}),
        **({"unfinished_runs": tallies[0].unfinished} if tallies[0].unfinished else {}),
        **({"sample": SAMPLE_NOTE} if tallies[0].is_sample else {}),
        "skipped": [
            {"path": click.format_filename(path), "reason": messages.cause_of(error)}
            for path, error in report.skipped
        ],
    }
    return msgspec.json.encode(document).decode()
