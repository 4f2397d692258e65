"""A run or a session while it is judged, with the scores that stand on it."""

from __future__ import annotations

from runspan._core.privacy.gate import as_hash
from runspan._read.evaluators.judgements import Judgement
from runspan._read.traces.ending import UNFINISHED
from runspan._read.traces.rows import Score
from runspan._read.traces.run import Run
from runspan._read.traces.session import Session

# A score replaces an earlier one with the same span, name and giver, unless one is a session's.
Slot = tuple[str, str, str | None, bool]


class Subject:
    """What one call of a judge is about. `scores` has those from before, and gains the new ones."""

    def __init__(self, given: Run | Session) -> None:
        if not isinstance(given, Run | Session):
            wanted = "what evaluators.runs or evaluators.sessions yields"
            raise TypeError(f"runs must be {wanted}, not {type(given).__name__}")
        self.given = given
        self.runs = [given] if isinstance(given, Run) else list(given)
        self.scores = {slot_of(score): score for run in self.runs for score in run.scores}
        self.judges_left = 0

    @property
    def is_unfinished(self) -> bool:
        return self.runs[-1].outcome == UNFINISHED

    def stamp(self, version: str) -> str:
        """The judge's version with the number of parts judged, so a resumed run is judged again."""
        parts = sum(len(run._trace.ending.parts) for run in self.runs)
        if isinstance(self.given, Session):
            return f"{version}/session/{parts}"
        return version if parts == 1 else f"{version}/{parts}"

    def was_scored_by(self, judge: str, version: str) -> bool:
        """Whether this judge has scored it. A score with no version counts for its judge's name."""
        stamp, is_run = self.stamp(version), isinstance(self.given, Run)
        return any(
            (score.judge_version == stamp and _same_name(score.judge, judge))
            or (is_run and score.judge == judge and score.judge_version is None)
            for score in self.scores.values()
        )

    def run_of(self, judgement: Judgement) -> Run | None:
        """The run that a judgement is filed on. That of a whole session goes on its last run."""
        for run in reversed(self.runs):
            has_span = not judgement.span_id or any(
                row.span_id == judgement.span_id for row in run._trace.rows
            )
            if has_span and judgement.trace_id in (None, run.trace_id):
                return run
        return None

    def place_of(self, judgement: Judgement) -> str:
        """The id of the span or the session that a valid judgement is of."""
        run = self.run_of(judgement) or self.runs[-1]
        return self.session_of(judgement) or judgement.span_id or run._trace.head.span_id

    def session_of(self, judgement: Judgement) -> str | None:
        """The session's id, if the judgement is of the session as a whole."""
        is_whole = not (judgement.span_id or judgement.trace_id)
        if not (is_whole and isinstance(self.given, Session)):
            return None
        trace = self.runs[-1]._trace
        has_left_before = trace.spans[trace.head.span_id].provenance != "session"
        return self.given.id if has_left_before else as_hash(self.given.id)


def slot_of(score: Score) -> Slot:
    """What two scores must share for the later one to replace the earlier."""
    return score.span_id, score.name, score.by, score.session is not None


def _same_name(one: str | None, other: str) -> bool:
    """Whether two judges have the same name, ignoring the number that their order gave them."""
    return one is not None and one.partition("#")[0] == other.partition("#")[0]
