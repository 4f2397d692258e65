"""`runspan report`."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import click
import msgspec

from runspan.cli import messages, output_files, progress, table
from runspan.engine.prices import Prices
from runspan.importers import files
from runspan.importers.formats import FORMATS
from runspan.importers.gathering import Gathered, Gatherer, size_of
from runspan.sinks.console import printable
from runspan.traces import accounts, figures, store, table_rows

_UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NAMED_FILES = 5


def _key(context: click.Context, parameter: click.Parameter, given: str) -> str:
    if given not in figures.KEYS and not re.fullmatch(r"label:.+", given):
        raise click.BadParameter(f"it must be one of: {', '.join(figures.KEYS)}")
    return given


def _moment_ns(context: click.Context, parameter: click.Parameter, given: str | None) -> int:
    if given is None:
        return 0
    if ago := re.fullmatch(r"(\d{1,9})\s*([mhdw])", given):
        return time.time_ns() - int(ago[1]) * _UNITS_S[ago[2]] * 10**9
    try:
        return int(datetime.fromisoformat(given.replace("Z", "+00:00")).timestamp() * 1e9)
    except (ValueError, OverflowError):
        raise click.BadParameter("give a date such as 2026-05-01, or an age such as 7d") from None


@click.command("report")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--by",
    metavar="KEY",
    default="model",
    callback=_key,
    show_default=True,
    help=f"Group by {', '.join(figures.KEYS)}.",
)
@click.option(
    "--since",
    "since_ns",
    metavar="WHEN",
    callback=_moment_ns,
    help="Leave out what began before a date, or longer ago than 12h or 7d.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as data.")
@click.option(
    "--rows",
    "rows_path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT",
    help="Also write one JSON line for each span.",
)
@click.option("--prices", is_flag=True, help="Estimate costs that were not reported.")
@click.option("--format", type=click.Choice(list(FORMATS)), help="Do not guess the format.")
def command(
    paths: tuple[Path, ...],
    *,
    by: str,
    since_ns: int,
    as_json: bool,
    rows_path: Path | None,
    prices: bool,
    format: str | None,
) -> None:
    """Sum up the runs in files and folders: calls, failures, tokens, cost, times and scores."""
    if rows_path is not None:
        output_files.refuse_to_destroy(rows_path, paths)
    with messages.reading("--prices"):
        price_table = Prices() if prices else None
    gatherer = Gatherer(
        format=format,
        label=by.removeprefix("label:") if by.startswith("label:") else None,
        every_span=rows_path is not None,
        named=frozenset(paths),
    )
    found = _gather(gatherer, paths, rows_path)
    tally = figures.Tally(by, since_ns)
    with ExitStack() as stack:
        out = None
        if rows_path is not None and found.read:
            out = stack.enter_context(output_files.replacing(rows_path))
        for rows in store.traces(found.packs):
            trace = accounts.arranged(rows, price_table)
            tally.add(trace)
            if out is not None and (lines := b"".join(table_rows.lines(trace, since_ns))):
                out.append(lines)
    _say_what_was_missed(found, skipped=not (as_json and found.read))
    if as_json:
        click.echo(printable(_as_json(tally, found)))
    elif found.read:
        click.echo("\n".join(table.lines(tally, by, priced=prices)))
    raise click.exceptions.Exit(int(not found.read))


def _gather(gatherer: Gatherer, paths: Sequence[Path], written: Path | None) -> Gathered:
    listed = [
        each for path in paths for each in (files.every_file_in(path) if path.is_dir() else [path])
    ]
    by_place = {path.resolve(): path for path in listed}
    if written is not None:
        by_place.pop(written.resolve(), None)
    with progress.reading(sum(map(size_of, by_place))) as advance:
        found = gatherer.gather(list(by_place.values()), advance)
    if not by_place:
        found.skipped += [(path, "it has no files") for path in paths]
    return found


def _say_what_was_missed(found: Gathered, *, skipped: bool) -> None:
    missed = found.damaged + found.skipped * skipped
    for place, (path, reason) in enumerate(missed[:_NAMED_FILES], 1):
        is_last = place == min(len(missed), _NAMED_FILES)  # The formats are listed once.
        messages.say(f"{path}: {reason if is_last else reason.replace(files.KNOWN_FORMATS, '')}")
    if missed[_NAMED_FILES:]:
        messages.say(f"and {len(missed) - _NAMED_FILES} more files; --json lists those skipped")


def _as_json(tally: figures.Tally, found: Gathered) -> str:
    document = {
        "version": 1,
        "total": tally.total.as_data(),
        "groups": [{"key": key, **group.as_data()} for key, group in tally.largest_first()],
        "skipped": [
            {"path": click.format_filename(path), "reason": reason}
            for path, reason in found.skipped
        ],
    }
    return msgspec.json.encode(document).decode()
