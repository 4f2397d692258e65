"""Finds runs and sessions in files, in memory and in back ends."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.faults import logger
from runspan._core.lines import FormatError
from runspan._read.loading.loader import Loader
from runspan._read.loading.whole_spans import EVERYTHING
from runspan._read.traces.choosing import Choice, When
from runspan._read.traces.run import Run
from runspan._read.traces.session import Session, session_key
from runspan._read.traces.trace import Trace, in_memory
from runspan._send.sinks.appending import StrPath

if TYPE_CHECKING:
    from runspan._read.loading.sources import Source


def runs(
    source: StrPath | Sequence[StrPath] | Source | Iterable[ReadableSpan] | Any,
    *,
    since: When | None = None,
    until: When | None = None,
    session: str | None = None,
    principal: str | None = None,
    tenant: str | None = None,
    labels: Mapping[str, Any] | None = None,
) -> Iterator[Run]:
    """Yields each chosen run, oldest first, with one in memory at a time.

    Args:
        source: a file or a folder of any kind that `runspan show` reads, a list of those, an
            in-memory exporter, a list of spans, or what `backends.source` gives.
        since: leaves out the runs that began before a `datetime`, a date such as "2026-05-01",
            or an age such as "1d".
        until: leaves out the runs that began then or later.
        session: only this session's runs. It may be raw or hashed.
        principal: only this user's runs. It may be raw or hashed.
        tenant: only this customer's runs.
        labels: only the runs that have all of these.

    Raises `OSError` if a file or a back end cannot be read, and `ValueError` if a file is of no
    known format. It warns through the `runspan` logger of anything that it reads only in part.
    """
    choice = Choice.of(since, until, labels, session=session, principal=principal, tenant=tenant)
    return choice.runs(traces_in(source, choice))


def sessions(
    source: StrPath | Sequence[StrPath] | Source | Iterable[ReadableSpan] | Any,
    *,
    since: When | None = None,
    until: When | None = None,
    session: str | None = None,
    principal: str | None = None,
    tenant: str | None = None,
    labels: Mapping[str, Any] | None = None,
) -> Iterator[Session]:
    """Yields each chosen session, oldest first, with one in memory at a time.

    The arguments are those of `runs`. A session is chosen if any of its runs is, and is then given
    whole. Runs with no session are left out.
    """
    choice = Choice.of(since, until, labels, session=session, principal=principal, tenant=tenant)
    return choice.sessions(traces_in(source, choice, by_session=True))


def traces_in(source: Any, choice: Choice, *, by_session: bool = False) -> Iterable[Trace]:
    """At least the traces that `choice` takes, or with `by_session` their whole sessions."""
    loader = Loader(EVERYTHING)
    if hasattr(source, "_records"):
        loader.take(source._records(choice, whole_sessions=by_session), repr(source))
    else:
        if hasattr(source, "get_finished_spans"):
            source = source.get_finished_spans()
        items: list[Any] = [source] if isinstance(source, str | os.PathLike) else list(source)
        if all(isinstance(item, ReadableSpan) for item in items):
            return _by_session(in_memory(items)) if by_session else in_memory(items)
        _read(loader, [Path(item).expanduser() for item in items])
    for place, damage in loader.report.damaged:
        logger.warning("%s: %s", place, damage)
    return loader.traces(by_session=by_session)


def _by_session(traces: list[Trace]) -> list[Trace]:
    groups: dict[str, list[Trace]] = {}
    for trace in traces:
        if trace.top:
            groups.setdefault(session_key(Run(trace)), []).append(trace)
    return [trace for group in groups.values() for trace in group]


def _read(loader: Loader, paths: list[Path]) -> None:
    loader.read(paths)
    for path, error in loader.report.skipped:
        if path in paths or not loader.report.read:
            raise error if isinstance(error, OSError) else FormatError(f"{path}: {error}")
        logger.warning("%s is skipped: %s", path, error)
