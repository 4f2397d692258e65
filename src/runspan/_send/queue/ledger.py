"""What became of all that was to be sent. It feeds `Stats`, `on_error` and the last log line."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping

import msgspec

from runspan._core import forks
from runspan._core.conventions import names as n
from runspan._core.events.place import RECENT_RUNS
from runspan._core.faults import Reporter, class_name, is_power_of_two, logger

UNSAMPLED_SCORE = (
    "a score is only in the metrics, since sampling left its run out; "
    "Stats.unsampled_scores counts such scores"
)
_MOST_CAUSES = 8
Count = Callable[[str, dict[str, str]], object]  # adds 1 to the metric of that name and labels
_REASONS = {
    "error": "the sink failed",
    "queue_full": "the queue was full",
    "stopped": "it had been shut down",
    "suspended": "the sink was stuck",
}


class Stats(msgspec.Struct, frozen=True):
    """Counts of spans, scores, log records, metrics and sinks' events.

    `emitted` is `delivered + dropped + pending`. `errors` counts runspan's faults, and
    `first_errors` has the first 100. `sinks` has the same counts for each sink and each route. For
    one run, only its sinks' `dropped` and `errors` are kept.

    `unsampled_scores` counts the scores whose run is known not to have left, through `Keep` or
    through `sample_rate`. They are in the metrics, and are no loss.

    The value is `ok` only if nothing has been lost. From `flush` and `close`, it is also false if
    they ran out of time or something failed to flush.
    """

    emitted: int = 0
    delivered: int = 0
    dropped: int = 0
    pending: int = 0
    errors: int = 0
    first_errors: tuple[str, ...] = ()
    sinks: Mapping[str, Stats] = {}
    ok: bool = True
    unsampled_scores: int = 0

    def __bool__(self) -> bool:
        return self.ok


class SinkError(Exception):
    """A failure of one of runspan's own sinks, whose text is safe to report."""


def describe(error: BaseException) -> str:
    """A safe description of an error.

    Another library's exception is named by its class, since its text may hold content or a
    password.
    """
    if isinstance(error, SinkError):
        return str(error)
    return getattr(error, "strerror", None) or type(error).__name__


class Ledger:
    """Counts what became of the items for one sink, or of one signal for one destination.

    It takes no lock, since a signal handler may interrupt its writer and then wait for a flush.
    `what` and `where` make up its messages: "3 spans did not reach http://localhost:4318".
    """

    def __init__(
        self,
        name: str,
        report: Reporter,
        count: Count | None = None,
        *,
        what: str = "events",
        where: str | None = None,
    ) -> None:
        self.name, self.report = name, report
        self.what, self.where = what, where or name
        self._count = count
        self._failure = f"sink {name!r} failed: ".replace("%", "%%") + "%s"
        self._failing = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.emitted = self.lost = self._delivered = self._errors = self._summed_up = 0
        self.unsampled_scores = 0
        self._causes: Counter[str] = Counter()
        self._runs: OrderedDict[str, list[int]] = OrderedDict()

    def delivered(self, count: int = 1) -> None:
        self._delivered += count
        if self._failing:
            self._failing = False
            self.report.recovered(self._failure)

    def note_unsampled_scores(self, count: int) -> None:
        """Counts scores whose runs were not sent. Only the first is reported."""
        is_first = count and not self.unsampled_scores
        self.unsampled_scores += count
        if is_first:
            self.report(UNSAMPLED_SCORE)

    def dropped(self, run_id: str | None, reason: str, cause: str | None = None) -> None:
        """Counts one lost item. A full or closed queue is reported at 1, 2, 4 losses and so on."""
        self.lost += 1
        cause = cause or _REASONS[reason]
        has_room = cause in self._causes or len(self._causes) < _MOST_CAUSES
        self._causes[cause if has_room else "other causes"] += 1
        if run_id:
            self._of_run(run_id)[0] += 1
        if self._count is not None:
            labels = {n.RUNSPAN_SINK_NAME: self.name, n.RUNSPAN_DROP_REASON: reason}
            self._count("runspan.sink.dropped", labels)
        if reason in ("queue_full", "stopped") and is_power_of_two(count := self._causes[cause]):
            self._report_loss(count, cause)

    def refused(self, run_ids: list[str | None], cause: str) -> None:
        """Counts and reports the loss of several items at once, each by its run if it has one."""
        for run_id in run_ids:
            self.dropped(run_id, "refused", cause)
        self._count_error(run_ids[0])
        self._report_loss(len(run_ids), cause)

    def _report_loss(self, count: int, cause: str) -> None:
        template = "%d %s did not reach %s: %s (%d in all)"
        self.report(template, count, self.what, self.where, cause, self.lost)

    def failed(self, error: BaseException, run_id: str | None = None) -> None:
        """Counts and reports an exception that the sink raised."""
        self._count_error(run_id)
        self._failing = True
        safe = isinstance(error, SinkError)
        self.report(self._failure, error if safe else class_name(error), cause=error)

    def _count_error(self, run_id: str | None) -> None:
        self._errors += 1
        if run_id:
            self._of_run(run_id)[1] += 1
        if self._count is not None:
            self._count("runspan.sink.errors", {n.RUNSPAN_SINK_NAME: self.name})

    def _of_run(self, run_id: str) -> list[int]:
        """One run's counts, as a list of its dropped items and its errors."""
        counts = self._runs.setdefault(run_id, [0, 0])
        if len(self._runs) > RECENT_RUNS:
            self._runs.popitem(last=False)
        return counts

    def sum_up(self) -> None:
        """Logs the whole loss, since the reports on the way were thinned out."""
        if self.lost > self._summed_up:
            self._summed_up, causes = self.lost, self._causes.most_common()
            said = "; ".join(f"{cause} ({count})" for cause, count in causes)
            said = causes[0][0] if len(causes) == 1 else said
            logger.warning("%d %s did not reach %s: %s", self.lost, self.what, self.where, said)

    def stats(self, run_id: str | None = None) -> Stats:
        if run_id is not None:
            dropped, errors = self._runs.get(run_id, (0, 0))
            return Stats(dropped=dropped, errors=errors, ok=not dropped)
        delivered, dropped, emitted = self._delivered, self.lost, self.emitted
        return Stats(
            emitted=emitted,
            delivered=delivered,
            dropped=dropped,
            pending=emitted - delivered - dropped,
            errors=self._errors,
            unsampled_scores=self.unsampled_scores,
            ok=not dropped,
        )


def stats_of(ledgers: Iterable[Ledger], report: Reporter, run_id: str | None = None) -> Stats:
    """Adds up the ledgers, for all runs or for the one with `run_id`."""
    parts: dict[str, Stats] = {}
    for ledger in ledgers:
        name = f"{ledger.name} again" if ledger.name in parts else ledger.name
        parts[name] = ledger.stats(run_id)
    every = parts.values()
    return Stats(
        emitted=sum(part.emitted for part in every),
        delivered=sum(part.delivered for part in every),
        dropped=sum(part.dropped for part in every),
        pending=sum(part.pending for part in every),
        errors=report.count if run_id is None else sum(part.errors for part in every),
        first_errors=tuple(report.first) if run_id is None else (),
        unsampled_scores=sum(part.unsampled_scores for part in every),
        sinks=parts,
        ok=all(every),
    )
