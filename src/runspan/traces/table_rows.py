"""One flat JSON line for each span, with no content, for DuckDB, pandas or Spark."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import msgspec

from runspan.traces.figures import placed
from runspan.traces.rows import SPENT_FIELDS, Row, Spent

VERSION = 1

_encode = msgspec.json.Encoder().encode


def lines(trace: list[Row], since_ns: int) -> Iterator[bytes]:
    """Each token is on one line, so any column of tokens or cost can be summed."""
    for here in placed(trace):
        row = here.row
        if row.start_ns < since_ns or (row.repeats and row.record_id):
            continue
        own = Spent(model="")
        for spent in row.spent:
            own.add(spent)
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
            **{name: getattr(own, name) for name in SPENT_FIELDS},
            **{f"label.{name}": value for name, value in (here.labels or {}).items()},
        }
        for name in dict.fromkeys(score.name for score in row.scores):
            given = [s.value for s in row.scores if s.name == name and s.value is not None]
            label = next((s.label for s in row.scores if s.name == name), None)
            fields[f"score.{name}"] = sum(given) / len(given) if given else label
        yield _encode(fields) + b"\n"
