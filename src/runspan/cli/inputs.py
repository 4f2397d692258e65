"""Where `show`, `report`, `evaluate` and `compare` read from: files, or a back end."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from runspan import backends
from runspan.cli import messages, progress
from runspan.cli.flags import FORMAT, together
from runspan.importers import files
from runspan.importers.gathering import Account, Gatherer, Wanted, size_of
from runspan.otel.profiles import SOURCES
from runspan.traces import choosing

_NAMED_FILES = 5


def _moment_ns(context: click.Context, parameter: click.Parameter, given: str | None) -> int:
    try:
        return choosing.moment_ns(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


options = together(
    click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(path_type=Path)),
    click.option(
        "--from", "backend", type=click.Choice(SOURCES), help="Read this back end, and no files."
    ),
    click.option("--endpoint", metavar="URL", help="The back end's address."),
    click.option("--service-name", metavar="NAME", help="The service, project or experiment."),
    click.option(
        "--since",
        "since_ns",
        metavar="WHEN",
        callback=_moment_ns,
        help="Leave out what began before a date, or longer ago than 12h or 7d.",
    ),
    FORMAT,
)


@dataclass(kw_only=True)
class Inputs:
    paths: Sequence[Path]
    backend: Any = None
    endpoint: str | None = None
    service_name: str | None = None
    since_ns: int = 0
    format: str | None = None

    def __post_init__(self) -> None:
        if bool(self.paths) == bool(self.backend):
            raise click.UsageError("give either files and folders, or --from and a back end")
        if self.paths and (self.endpoint or self.service_name):
            raise click.UsageError("--endpoint and --service-name are for a back end")
        os.environ.pop("OTEL_SDK_DISABLED", None)  # Sessions are read through the SDK.

    @property
    def title(self) -> str:
        names = [click.format_filename(path.absolute().name) for path in self.paths]
        return ", ".join(names) or " ".join(filter(None, (self.service_name, "on", self.backend)))

    def gather(self, *, but: Path | None = None, **wanted: Any) -> Gatherer:
        """`but` is the command's own output. It ends the command if a back end cannot be read."""
        with messages.reading("--prices"):
            gatherer = Gatherer(Wanted(format=self.format, **wanted))
        try:
            if self.backend:
                self._fetch(gatherer)
            else:
                with progress.reading(sum(map(size_of, files.listed(self.paths)))) as advance:
                    gatherer.read(self.paths, advance, but=but)
        except (OSError, ValueError) as error:
            messages.fail(error)
        return gatherer

    def _fetch(self, gatherer: Gatherer) -> None:
        source = backends.source(
            self.backend, endpoint=self.endpoint, service_name=self.service_name
        )
        with progress.counting("fetched {:,} spans") as advance:
            gatherer.take(source._records(self.since_ns), repr(source), advance)

    def gather_all(self, **wanted: Any) -> Gatherer:
        """The same, but it also ends the command if a path that was named cannot be read."""
        gatherer = self.gather(**wanted)
        account = gatherer.account
        say_what_was_missed(account)
        if self.paths and (not account.read or any(p in self.paths for p, _ in account.skipped)):
            raise click.exceptions.Exit(1)
        return gatherer

    def say_no_run(self) -> None:
        where = ", ".join(map(str, self.paths)) or self.title
        messages.say(f"{where}: it has no run{' since then' * bool(self.since_ns)}")


def say_what_was_missed(account: Account, *, skipped: bool = True) -> None:
    missed = account.damaged + [(p, messages.cause_of(e)) for p, e in account.skipped * skipped]
    for place, (path, reason) in enumerate(missed[:_NAMED_FILES], 1):
        is_last = place == min(len(missed), _NAMED_FILES)  # The formats are listed once.
        messages.say(f"{path}: {reason if is_last else reason.replace(files.KNOWN_FORMATS, '')}")
    if more := len(missed[_NAMED_FILES:]):
        messages.say(f"and {more} more; `runspan report --json` lists the files that are skipped")
