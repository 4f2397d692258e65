"""A conversation: the runs that share a session."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import overload

from runspan._core.events import Usage
from runspan._core.events.usage import sum_of
from runspan._core.privacy.gate import as_hash
from runspan._read.traces.rows import Score
from runspan._read.traces.run import Run


class Session(Sequence[Run]):
    """A sequence of one session's runs, oldest first. `evaluators.sessions` gives these."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = sorted(runs, key=lambda run: run._trace.start_ns)

    @property
    def id(self) -> str:
        """The session's id as it was recorded, which is a hash by default."""
        return self._runs[-1].session or ""

    @property
    def usage(self) -> Usage:
        """The tokens and the cost of all its runs."""
        return sum_of(run.usage for run in self._runs) or Usage()

    @property
    def scores(self) -> list[Score]:
        """The scores of the session as a whole. Each run has its own."""
        return [score for run in self._runs for score in run.scores if score.session is not None]

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, index: int) -> Run: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Run]: ...

    def __getitem__(self, index: int | slice) -> Run | Sequence[Run]:
        return self._runs[index]

    def __repr__(self) -> str:
        return f"<Session {self.id} of {len(self)} runs>"


def session_key(run: Run) -> str:
    """What the runs of one session share, whether they recorded it raw or hashed."""
    return as_hash(run.session) if run.session else ""


def sessions_of(runs: Iterable[Run]) -> Iterator[Session]:
    """Groups runs that come session by session. Those with no session are left out."""
    with_session = (run for run in runs if run.session)
    return (Session(group) for _, group in groupby(with_session, session_key))
