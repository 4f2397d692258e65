"""One flat JSON line for each span, with no content, for DuckDB, pandas or Spark."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import msgspec

from runspan._core.events import Usage
from runspan._core.events.usage import sum_of
from runspan._read.traces.figures import as_figures, placed
from runspan._read.traces.trace import Trace

VERSION = 1

_encode = msgspec.json.Encoder().encode


def lines(trace: Trace) -> Iterator[bytes]:
    """Yields a line for each span. Each token is on one line, so any column can be summed."""
    for here in placed(trace):
        row = here.row
        fields: dict[str, Any] = {
            "version": VERSION,
            "trace_id": row.trace_id,
            "span_id": row.span_id,
            "parent_span_id": row.parent_span_id,
            "run_id": here.run_key,
            "is_run": here.run is row,
            "name": row.name,
            "kind": None if row.repeats else row.kind,
            "start": datetime.fromtimestamp(row.start_ns / 1e9, timezone.utc),
            "duration_s": row.duration_ns / 1e9,
            "outcome": row.outcome,
            "error_type": row.error_type,
            "model": row.model or (row.spent[0].model if len(row.spent) == 1 else None),
            "provider": row.provider,
            "tool": row.tool,
            "agent": here.agent,
            "session": here.session,
            "tenant": here.tenant,
            "principal": here.principal,
            **as_figures(sum_of(spent.usage for spent in row.spent) or Usage()),
            **{f"label.{name}": value for name, value in (here.labels or {}).items()},
        }
        scores = [each.score for each in row.scores]
        for name in dict.fromkeys(score.name for score in scores):
            given = [s.value for s in scores if s.name == name and s.value is not None]
            label = next((s.label for s in scores if s.name == name), None)
            fields[f"score.{name}"] = sum(given) / len(given) if given else label
        yield _encode(fields) + b"\n"
