"""Which runs a reader wants. Every command and every function chooses in these words."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any

from runspan._core import arguments
from runspan._core.privacy.gate import as_hash
from runspan._core.texts import as_text
from runspan._read.traces.run import Run
from runspan._read.traces.session import Session, sessions_of
from runspan._read.traces.trace import Trace

When = datetime | date | str
_UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def moment_ns(name: str, moment: When | None) -> int | None:
    """The time that the argument `name` gives. One with no zone is local."""
    if moment is None:
        return None
    if isinstance(moment, datetime):
        return round(moment.timestamp() * 1e6) * 1000
    if not isinstance(moment, str | date):
        raise TypeError(f"{name} must be a datetime or text, not {type(moment).__name__}")
    if ago := re.fullmatch(r"(\d{1,9})\s*([mhdw])", str(moment)):
        return time.time_ns() - int(ago[1]) * _UNITS_S[ago[2]] * 10**9
    try:
        return moment_ns(name, datetime.fromisoformat(str(moment).replace("Z", "+00:00")))
    except (ValueError, OverflowError):
        advice = "give a date such as 2026-05-01, or an age such as 7d"
        raise ValueError(f"{name}={moment!r} is no time; {advice}") from None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A run is chosen if it matches all that is given. An id may be raw or hashed."""

    since: int | None = None  # in nanoseconds
    until: int | None = None
    session: str | None = None
    principal: str | None = None
    tenant: str | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.until <= self.since:
            raise ValueError("until must be later than since")

    @classmethod
    def of(cls, since: When | None, until: When | None, labels: Any, **ids: object) -> Choice:
        """Checks the arguments of `evaluators.runs` and `evaluators.sessions`."""
        arguments.has_method("labels", labels, "items", "a mapping of names to values")
        return cls(
            since=moment_ns("since", since),
            until=moment_ns("until", until),
            labels=labels or {},
            **{name: None if value is None else str(value) for name, value in ids.items()},
        )

    @property
    def given(self) -> list[str]:
        """The names of what it chooses by."""
        return [each.name for each in fields(self) if getattr(self, each.name) not in (None, {})]

    def takes(self, trace: Trace) -> bool:
        """Whether the trace is chosen. One with no run can be chosen only by its time."""
        is_early = self.since is not None and trace.start_ns < self.since
        if is_early or (self.until is not None and trace.start_ns >= self.until):
            return False
        if (self.session, self.principal, self.tenant) == (None, None, None) and not self.labels:
            return True
        return trace.top is not None and self._matches(Run(trace))

    def _matches(self, run: Run) -> bool:
        """Whether the run has the wanted session, principal, tenant and labels."""
        for name in ("session", "principal", "tenant"):
            if (wanted := getattr(self, name)) is not None:
                own = getattr(run, name)
                if own is None or as_hash(own) != as_hash(wanted):
                    return False
        return has_labels(run, self.labels)

    def runs(self, traces: Iterable[Trace]) -> Iterator[Run]:
        """The runs among `traces` that are chosen."""
        return (Run(trace) for trace in traces if trace.top and self.takes(trace))

    def sessions(self, by_session: Iterable[Trace]) -> Iterator[Session]:
        """The whole sessions that have a chosen run."""
        found = sessions_of(Run(trace) for trace in by_session if trace.top)
        return (session for session in found if any(self.takes(run._trace) for run in session))


def has_labels(run: Run, labels: Mapping[str, Any]) -> bool:
    """Whether the run has all these labels. A command line has only text, so 3 and "3" match."""
    own = run.labels if labels else {}
    return all(
        name in own and (own[name] == value or as_text(own[name]) == as_text(value))
        for name, value in labels.items()
    )
