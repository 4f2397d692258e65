"""Where `show`, `report`, `evaluate` and `compare` read from: files, or a back end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from runspan._core.conventions.profiles import SOURCES
from runspan._read.loading import files, sources
from runspan._read.loading.loader import Loader, LoadReport, size_of
from runspan._read.traces import choosing
from runspan._read.traces.choosing import Choice
from runspan.cli import messages, progress
from runspan.cli.flags import FORMAT, together

_NAMED_FILES = 5


def _moment_ns(context: click.Context, parameter: click.Parameter, given: str | None) -> int | None:
    try:
        return choosing.moment_ns(str(parameter.name), given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _labels(
    context: click.Context, parameter: click.Parameter, given: Sequence[str]
) -> dict[str, str]:
    labels: dict[str, str] = {}
    for each in given:
        name, has_value, value = each.partition("=")
        if not (name and has_value):
            raise click.BadParameter(f"{each!r} is no label; give NAME=VALUE")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given two values, and no run has both")
    return labels


options = together(
    click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(path_type=Path)),
    click.option(
        "--from", "backend", type=click.Choice(SOURCES), help="Read this back end, and no files."
    ),
    click.option("--endpoint", metavar="URL", help="The back end's address."),
    click.option("--service-name", metavar="NAME", help="The service, project or experiment."),
    click.option(
        "--since",
        metavar="WHEN",
        callback=_moment_ns,
        help="Leave out what began before a date, or longer ago than 12h or 7d.",
    ),
    click.option(
        "--until", metavar="WHEN", callback=_moment_ns, help="Leave out what began then or later."
    ),
    click.option("--session", metavar="ID", help="Only this session, raw or hashed."),
    click.option("--principal", metavar="ID", help="Only this user's runs."),
    click.option("--tenant", metavar="ID", help="Only this customer's runs."),
    click.option(
        "--label",
        "labels",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_labels,
        help="Only runs with this label. Repeat it for several.",
    ),
    FORMAT,
)


@dataclass(kw_only=True)
class Inputs:
    """The files or the back end that a command reads, and which runs it chooses."""

    paths: Sequence[Path]
    backend: Any = None
    endpoint: str | None = None
    service_name: str | None = None
    choice: Choice
    format: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Inputs:
        """Makes the inputs from the values of `options`."""
        choosers = {each.name for each in fields(Choice)}
        try:
            choice = Choice(**{name: given[name] for name in choosers})
        except ValueError:
            raise click.UsageError("--until must be later than --since") from None
        return cls(choice=choice, **{name: given[name] for name in given.keys() - choosers})

    @property
    def choosing_options(self) -> list[str]:
        return [f"--{name.removesuffix('s')}" for name in self.choice.given]

    def __post_init__(self) -> None:
        if bool(self.paths) == bool(self.backend):
            raise click.UsageError("give either files and folders, or --from and a back end")
        if self.paths and (self.endpoint or self.service_name):
            raise click.UsageError("--endpoint and --service-name are for a back end")

    @property
    def title(self) -> str:
        names = [click.format_filename(path.absolute().name) for path in self.paths]
        return ", ".join(names) or " ".join(filter(None, (self.service_name, "on", self.backend)))

    def load(
        self, *, but: Path | None = None, whole_sessions: bool = False, **reading: Any
    ) -> Loader:
        """Reads the inputs, and ends the command if a back end cannot be read.

        `but` is the command's own output, and `reading` has the arguments of `Loader`.
        """
        with messages.reading("--prices"):
            loader = Loader(format=self.format, **reading)
        try:
            if self.backend:
                self._fetch(loader, whole_sessions=whole_sessions)
            else:
                with progress.reading(sum(map(size_of, files.listed(self.paths)))) as advance:
                    loader.read(self.paths, advance, but=but)
        except (OSError, ValueError) as error:
            messages.fail(error)
        return loader

    def _fetch(self, loader: Loader, *, whole_sessions: bool) -> None:
        source = sources.source(
            self.backend, endpoint=self.endpoint, service_name=self.service_name
        )
        with progress.counting("fetched {:,} spans") as advance:
            records = source._records(self.choice, whole_sessions=whole_sessions)
            loader.take(records, repr(source), advance)

    def load_all(self, **wanted: Any) -> Loader:
        """Like `load`, but it also ends the command if a named path cannot be read."""
        loader = self.load(**wanted)
        report = loader.report
        say_what_was_missed(report)
        if self.paths and (not report.read or any(p in self.paths for p, _ in report.skipped)):
            raise click.exceptions.Exit(1)
        return loader

    def say_no_run(self, what: str = "run") -> None:
        where = ", ".join(map(str, self.paths)) or self.title
        if self.choosing_options:
            messages.say(
                f"{where}: it has no {what} that matches {' and '.join(self.choosing_options)}"
            )
        else:
            messages.say(f"{where}: it has no {what}")


def say_what_was_missed(report: LoadReport, *, skipped: bool = True) -> None:
    """Says which inputs were damaged and, with `skipped`, which were skipped."""
    missed = list(report.damaged)
    if skipped:
        missed += [(path, messages.cause_of(error)) for path, error in report.skipped]
    for place, (path, reason) in enumerate(missed[:_NAMED_FILES], 1):
        is_last = place == min(len(missed), _NAMED_FILES)  # The formats are listed once.
        messages.say(f"{path}: {reason if is_last else reason.replace(files.KNOWN_FORMATS, '')}")
    if more := len(missed[_NAMED_FILES:]):
        messages.say(f"and {more} more; `runspan report --json` lists the files that are skipped")
