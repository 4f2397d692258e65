"""Reads many files into rows, on every core if there is enough to read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from runspan.coding_agents.steps import Batch
from runspan.importers import files
from runspan.importers.collecting import ToRows
from runspan.lines import FormatError
from runspan.traces.store import Pack

_BYTES_PER_WORKER = 16 * 2**20  # With less, to start a process takes longer than it saves.
_MOST_WORKERS = 8
_FILES_PER_TASK = 16

Progress = Callable[[int], object]


@dataclass
class Gathered:
    packs: list[Pack] = field(default_factory=list)
    read: set[Path] = field(default_factory=set)
    skipped: list[tuple[Path, str]] = field(default_factory=list)  # each with the reason
    damaged: list[tuple[Path, str]] = field(default_factory=list)  # those read only in part
    postponed: list[Path] = field(default_factory=list)
    size: int = 0

    def add(self, other: Gathered) -> None:
        self.packs += other.packs
        self.read |= other.read
        self.skipped += other.skipped
        self.damaged += other.damaged
        self.postponed += other.postponed


@dataclass(frozen=True, kw_only=True)
class Gatherer:
    format: str | None = None
    label: str | None = None
    every_span: bool = False
    named: frozenset[Path] = frozenset()  # read whole, even if they do not start as a known format

    def gather(self, paths: Sequence[Path], progress: Progress) -> Gathered:
        """A sub-agent's file is read by itself only if no session has taken it in."""
        found = Gathered()
        size = sum(map(size_of, paths))
        workers = min(_cores(), len(paths), size // _BYTES_PER_WORKER, _MOST_WORKERS)
        with ExitStack() as stack:
            if workers > 1:
                pool = stack.enter_context(ProcessPoolExecutor(workers))
                for part in pool.map(self._read, _tasks(paths, workers)):
                    found.add(part)
                    progress(part.size)
            else:
                found.add(self._read(paths, progress))
        orphans = [path for path in found.postponed if path.resolve() not in found.read]
        found.add(self._read(orphans, sub_agents=True))
        return found

    def _read(
        self, paths: Sequence[Path], progress: Progress | None = None, *, sub_agents: bool = False
    ) -> Gathered:
        found, shared = Gathered(size=sum(map(size_of, paths))), Batch()
        receiver = ToRows(label=self.label, every_span=self.every_span)
        importer = files.Importer(receiver, format=self.format, pause=progress)
        for path in paths:
            # Records that another file repeats are found later, whichever process read each.
            importer.batch = Batch(files=shared.files, listings=shared.listings)
            try:
                peeked = files.peek(path)
                if peeked is None and path not in self.named:
                    files.refuse(path)
                elif peeked and peeked.is_sub_agent and not sub_agents:
                    found.postponed.append(path)
                elif not importer.has_read(path):
                    report = importer.file(path)
                    if report.unreadable or report.unknown:
                        found.damaged.append((path, str(report)))
            except (OSError, FormatError) as error:
                shared.files.discard(path.resolve())
                found.skipped.append((path, getattr(error, "strerror", None) or str(error)))
            importer.finish()
        found.packs, found.read = receiver.packs, shared.files
        return found


def _tasks(paths: Sequence[Path], workers: int) -> Iterator[Sequence[Path]]:
    step = max(min(len(paths) // (4 * workers), _FILES_PER_TASK), 1)
    return (paths[start : start + step] for start in range(0, len(paths), step))


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
