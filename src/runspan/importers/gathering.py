"""Reads many files, or a back end, into whole traces."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextvars import Context
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runspan import lines
from runspan.coding_agents.steps import Batch
from runspan.engine.prices import Prices
from runspan.importers import files
from runspan.importers.collecting import ToRows
from runspan.importers.recorders import Receiver
from runspan.importers.saving import ToSpans
from runspan.lines import FormatError, Record
from runspan.otel import names as n
from runspan.privacy.policy import Privacy
from runspan.traces import documents, trace
from runspan.traces.rows import LATE_SCORE, Row
from runspan.traces.saved import SavedSpan
from runspan.traces.store import Pack, Store
from runspan.traces.trace import Trace

_BYTES_PER_WORKER = 16 * 2**20  # With less, to start a process takes longer than it saves.
_MOST_WORKERS = 8
_FILES_PER_TASK = 16

Progress = Callable[[int], object]


@dataclass
class Account:
    """What became of each input. Those that were skipped or damaged come with the reason."""

    read: set[Path] = field(default_factory=set)
    skipped: list[tuple[Path, Exception]] = field(default_factory=list)
    damaged: list[tuple[Path | str, str]] = field(default_factory=list)  # read only in part
    postponed: list[Path] = field(default_factory=list)

    def add(self, other: Account) -> None:
        self.read |= other.read
        self.skipped += other.skipped
        self.damaged += other.damaged
        self.postponed += other.postponed


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """With a `privacy` for sessions' content, it keeps spans. With none, it keeps only figures."""

    privacy: Privacy | None = None
    format: str | None = None
    prices: bool = False
    labels: frozenset[str] = frozenset()  # other libraries' attributes that the figures need
    every_span: bool = False  # whether the figures need turns too

    def receiver(self, keep: Callable[[list[Pack]], object]) -> Receiver:
        if self.privacy is not None:
            return ToSpans(keep, self.privacy, prices=self.prices)
        return ToRows(keep, labels=self.labels, every_span=self.every_span)


class Gatherer:
    def __init__(self, wanted: Wanted) -> None:
        self.account = Account()
        self._wanted = wanted
        self._prices = Prices() if wanted.prices else None
        self._store: Store[Any] = Store(SavedSpan) if wanted.privacy else Store(Row)

    def read(
        self, paths: Sequence[Path], progress: Progress | None = None, *, but: Path | None = None
    ) -> None:
        """Reads files and folders. For figures alone it uses every core, if there is enough."""
        own = but and but.resolve()
        listed = [path for path in files.listed(paths) if not own or path.resolve() != own]
        named = frozenset(paths)
        if not listed:
            self.account.skipped += [(path, FormatError("it has no files")) for path in paths]
        size = sum(map(size_of, listed))
        workers = min(_cores(), len(listed), size // _BYTES_PER_WORKER, _MOST_WORKERS)
        reader = _FileReader(self._wanted, named)
        if self._wanted.privacy is not None:
            ordered = files.in_order(listed) if len(listed) > 1 else listed
            # The caller may be inside a span, which must not become the parent of what is read.
            found = Context().run(reader.read, ordered, self._store.add, progress, sub_agents=True)
            self.account.add(found)
        elif workers > 1:
            with ProcessPoolExecutor(workers) as pool:
                for account, packs, done in pool.map(reader.read_apart, _tasks(listed, workers)):
                    self.account.add(account)
                    self._store.add(packs)
                    if progress is not None:
                        progress(done)
        else:
            self.account.add(reader.read(listed, self._store.add, progress))
        # A sub-agent's file is read by itself only if no session has taken it in.
        if orphans := [p for p in self.account.postponed if p.resolve() not in self.account.read]:
            self.account.add(reader.read(orphans, self._store.add, sub_agents=True))

    def take(
        self, records: Iterable[Record | str], name: str, progress: Progress | None = None
    ) -> None:
        """Takes what a back end gave, where text says what it did not. `progress` counts spans."""
        receiver = self._wanted.receiver(self._store.add)
        try:
            for record in records:
                spans, damage = (
                    ([], record) if isinstance(record, str) else documents.spans_in(record)
                )
                receiver.forward(spans)
                if damage is not None:
                    self.account.damaged.append((name, damage))
                if progress is not None:
                    progress(len(spans))
        finally:
            receiver.finish()

    def take_scores(self, path: Path) -> None:
        """Only the late scores in a file of spans."""
        receiver = self._wanted.receiver(self._store.add)
        with path.open("rb") as file:
            for line in lines.read(file):
                spans, _ = documents.spans_in(line.record or {})
                receiver.forward(
                    [s for s in spans if s.attributes.get(n.RUNSPAN_SCOPE) == LATE_SCORE]
                )
        receiver.finish()

    def traces(self) -> Iterator[Trace]:
        """Oldest first, with one in memory at a time."""
        build = trace.from_spans if self._wanted.privacy else trace.from_rows
        return build(self._store.traces(), self._prices)


@dataclass(frozen=True)
class _FileReader:
    wanted: Wanted
    named: frozenset[Path]  # read whole, even if they do not start as a known format

    def read_apart(self, paths: Sequence[Path]) -> tuple[Account, list[Pack], int]:
        """For another process."""
        packs: list[Pack] = []
        return self.read(paths, packs.extend), packs, sum(map(size_of, paths))

    def read(
        self,
        paths: Sequence[Path],
        keep: Callable[[list[Pack]], object],
        progress: Progress | None = None,
        *,
        sub_agents: bool = False,
    ) -> Account:
        wanted, shared = self.wanted, Batch()
        account = Account(read=shared.files)
        importer = files.Importer(wanted.receiver(keep), format=wanted.format, pause=progress)
        importer.batch = shared
        try:
            for path in paths:
                if wanted.privacy is None:  # `from_rows` finds the repeats, whoever read each.
                    importer.batch = Batch(files=shared.files, listings=shared.listings)
                try:
                    self._read_one(importer, path, account, sub_agents=sub_agents)
                except (OSError, FormatError) as error:
                    account.read.discard(path.resolve())
                    account.skipped.append((path, error))
        finally:
            importer.finish()
        return account

    def _read_one(
        self, importer: files.Importer, path: Path, account: Account, *, sub_agents: bool
    ) -> None:
        if path == files.STDIN:
            stdin: Any = sys.stdin.buffer
            report = importer.stream(stdin)
            account.read.add(path)
        elif importer.has_read(path):
            return
        else:
            peeked = files.peek(path) if path.is_file() else None  # A pipe can be read only once.
            if peeked is None and path not in self.named:
                files.refuse(path)
            if peeked and peeked.is_sub_agent and not sub_agents:
                account.postponed.append(path)
                return
            report = importer.file(path)
        if report.unreadable or report.unknown:
            account.damaged.append((path, str(report)))


def _tasks(paths: Sequence[Path], workers: int) -> Iterator[Sequence[Path]]:
    step = max(min(len(paths) // (4 * workers), _FILES_PER_TASK), 1)
    return (paths[start : start + step] for start in range(0, len(paths), step))


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
