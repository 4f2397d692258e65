"""The query that is sent to a back end. Its answer may have more, so readers filter again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from runspan._core.lines import Record

EARLIEST_S = 1_577_836_800  # 2020, which is before any of these back ends took OpenTelemetry


@dataclass(frozen=True, kw_only=True)
class Query:
    """The traces of a period that have a span with any of `attributes`, if there are some.

    `field` says what those attributes name: "session", "principal", "tenant" or "labels".
    """

    since_s: int = EARLIEST_S
    until_s: int | None = None
    field: str | None = None
    attributes: tuple[tuple[str, Any], ...] = ()

    def values_of(self, field: str) -> list[str]:
        """The ids that are asked for, for a back end that has a filter of its own for `field`."""
        values = (value for _, value in self.attributes if self.field == field)
        return list(dict.fromkeys(values))


@dataclass
class LastTraces:
    """The latest trace that was fetched of each session. The session's scores are read onto it."""

    _latest: dict[str, tuple[str, str]] = field(default_factory=dict)

    def add(self, session: str | None, started: str, trace_id: str) -> None:
        if session:
            self._latest[session] = max(self._latest.get(session, ("", "")), (started, trace_id))

    def sessions(self) -> list[str]:
        return list(self._latest)

    def placed(self, score: Record, session: str) -> Record:
        """The session's score, attached to the session's latest trace."""
        return score | {
            "subject": {"kind": "trace", "id": self._latest[session][1]},
            "metadata": (score.get("metadata") or {}) | {"session": session},
        }
