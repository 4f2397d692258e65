"""Gets runs back, wherever they are."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan import arguments
from runspan.faults import logger
from runspan.importers.gathering import Gatherer, Wanted
from runspan.importers.saving import EVERYTHING
from runspan.lines import FormatError
from runspan.otel import variables
from runspan.sinks.appending import StrPath
from runspan.traces import choosing
from runspan.traces.run import Run
from runspan.traces.trace import Trace, in_memory

if TYPE_CHECKING:
    from runspan.backends.sources import Source


def runs(
    source: StrPath | Sequence[StrPath] | Source | Iterable[ReadableSpan] | Any,
    *,
    since: datetime | str | None = None,
    session: str | None = None,
    labels: Mapping[str, Any] | None = None,
) -> Iterator[Run]:
    """Yields each run, oldest first, with one in memory at a time.

    Args:
        source: a file or a folder of any kind that `runspan show` reads, a list of those, an
            in-memory exporter, a list of spans, or what `backends.source` gives.
        since: leaves out the runs that began before a `datetime`, a date such as "2026-05-01",
            or an age such as "1d".
        session: only this session's runs. It may be raw or hashed.
        labels: only the runs that have all of these.

    Raises `OSError` if a file or a back end cannot be read, and `ValueError` if a file is of no
    known format. It warns through the `runspan` logger of anything that it reads only in part.
    """
    arguments.has_method("labels", labels, "items", "a mapping of names to values")
    since_ns = choosing.moment_ns(since)
    return (
        run
        for run in runs_of(_traces(source, since_ns), since_ns)
        if session is None or choosing.is_of_session(run, str(session))
        if not labels or choosing.has_labels(run, labels)
    )


def runs_of(traces: Iterable[Trace], since_ns: int) -> Iterator[Run]:
    return (Run(trace) for trace in traces if trace.top and trace.start_ns >= since_ns)


def _traces(source: Any, since_ns: int) -> Iterable[Trace]:
    if hasattr(source, "_records"):
        gatherer = Gatherer(Wanted(privacy=EVERYTHING))
        gatherer.take(source._records(since_ns), repr(source))
    else:
        if hasattr(source, "get_finished_spans"):
            source = source.get_finished_spans()
        items: list[Any] = [source] if isinstance(source, str | os.PathLike) else list(source)
        if all(isinstance(item, ReadableSpan) for item in items):
            return in_memory(items)
        gatherer = _read([Path(item).expanduser() for item in items])
    for place, damage in gatherer.account.damaged:
        logger.warning("%s: %s", place, damage)
    return gatherer.traces()


def _read(paths: list[Path]) -> Gatherer:
    if variables.is_true("OTEL_SDK_DISABLED"):
        logger.warning("with OTEL_SDK_DISABLED, sessions and runspan's trace files give no runs")
    gatherer = Gatherer(Wanted(privacy=EVERYTHING))
    gatherer.read(paths)
    for path, error in gatherer.account.skipped:
        if path in paths or not gatherer.account.read:
            raise error if isinstance(error, OSError) else FormatError(f"{path}: {error}")
        logger.warning("%s is skipped: %s", path, error)
    return gatherer
