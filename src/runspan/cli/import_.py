"""`runspan import`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from runspan._core.lines import FormatError
from runspan._read.loading import files
from runspan._read.loading.files import STDIN
from runspan.cli import messages, outputs, progress
from runspan.cli.command_telemetry import CommandTelemetry, opened
from runspan.cli.flags import FORMAT
from runspan.cli.output_files import is_same


@click.command("import")
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@FORMAT
@outputs.options
def command(paths: tuple[Path, ...], format: str | None, **given: Any) -> None:
    """Turn a coding agent's file into spans, or send a trace on.

    FILE may be a folder, or - for standard input.
    """
    chosen = outputs.Outputs(**given)
    found, complete = _inputs(paths, chosen.files())
    with opened(chosen, found) as session:
        complete &= _read_all(session, found, format, quiet=session.draws)
        session.failed |= not complete
    session.draw()
    raise click.exceptions.Exit(int(session.failed))


def _inputs(paths: Sequence[Path], written: Sequence[str] = ()) -> tuple[list[Path], bool]:
    """The files to read, and whether every path gave some. With none, the command ends."""
    found, complete = list[Path](), True
    for path in paths:
        within = [path]
        if path.is_dir():
            within = [
                file
                for file in files.files_in(path)
                if not any(is_same(file, name) for name in written)
            ]
        if not within or not (path == STDIN or path.exists()):
            messages.say(
                f"{path}: {'No such file' if within else 'it has no file of a known format'}"
            )
            complete = False
        else:
            found += within
    if not found:
        raise click.exceptions.Exit(1)
    return files.in_order(found) if len(found) > 1 else found, complete


def _read_all(
    session: CommandTelemetry, paths: Sequence[Path], format: str | None, quiet: bool
) -> bool:
    """Imports each file, and returns whether all could be read."""
    complete = True
    with progress.reading(sum(path.stat().st_size for path in paths if path != STDIN)) as advance:

        def pause(size: int) -> None:
            session.catch_up()
            advance(size)

        importer = files.Importer(session.receiver, format=format, pause=pause)
        for path in paths:
            if importer.has_read(path):
                continue
            try:
                stdin: Any = sys.stdin.buffer
                report = importer.stream(stdin) if path == STDIN else importer.file(path)
            except (OSError, FormatError) as error:
                messages.say(f"{path}: {messages.cause_of(error)}")
                complete = False
                continue
            session.catch_up()
            if report.unknown or report.unreadable or not quiet:
                messages.say(f"{path}: {report}")
        importer.finish()
    return complete
