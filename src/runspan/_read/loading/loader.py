"""Reads many files, or a back end, into whole traces."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import Context
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runspan._core import lines
from runspan._core.conventions import names as n
from runspan._core.lines import FormatError, Record
from runspan._core.privacy.policy import Privacy
from runspan._read.loading import documents, files
from runspan._read.loading.bare_spans import ToBareSpans
from runspan._read.loading.recorders import Receiver
from runspan._read.loading.whole_spans import ToSpans
from runspan._read.traces import trace
from runspan._read.traces.rows import LATE_SCORE
from runspan._read.traces.store import Store
from runspan._read.traces.trace import Trace
from runspan._record.engine.prices import Prices

Progress = Callable[[int], object]


@dataclass
class LoadReport:
    """What became of each input. Those that were skipped or damaged come with the reason."""

    read: set[Path] = field(default_factory=set)
    skipped: list[tuple[Path, Exception]] = field(default_factory=list)
    damaged: list[tuple[Path | str, str]] = field(default_factory=list)  # read only in part


class Loader:
    """The one reading behind every command: inputs become spans, and spans become traces.

    Args:
        privacy: the policy for the content of coding agents' sessions. With none, no span has any
            content, which is quicker.
        format: the inputs' format, if it is not to be recognised.
        prices: estimates the costs that were not reported.
        with_turns: keeps a session's turns even where there is no content.
    """

    def __init__(
        self,
        privacy: Privacy | None = None,
        *,
        format: str | None = None,
        prices: bool = False,
        with_turns: bool = False,
    ) -> None:
        self.report = LoadReport()
        self._privacy, self._format, self._with_turns = privacy, format, with_turns
        self._prices = Prices() if prices else None
        self._store = Store()

    def _receiver(self) -> Receiver:
        if self._privacy is None:
            return ToBareSpans(self._store.add, with_turns=self._with_turns)
        return ToSpans(self._store.add, self._privacy)

    def read(
        self, paths: Sequence[Path], progress: Progress | None = None, *, but: Path | None = None
    ) -> None:
        """Reads files and folders. `but` is a file to pass over."""
        own = but and but.resolve()
        listed = [path for path in files.listed(paths) if not own or path.resolve() != own]
        if not listed:
            self.report.skipped += [(path, FormatError("it has no files")) for path in paths]
        # The caller may be inside a span, which must not become the parent of what is read.
        Context().run(self._read_files, listed, frozenset(paths), progress)

    def _read_files(
        self, paths: list[Path], named: frozenset[Path], progress: Progress | None
    ) -> None:
        importer = files.Importer(self._receiver(), format=self._format, pause=progress)
        importer.batch.files = self.report.read
        try:
            for path in files.in_order(paths) if len(paths) > 1 else paths:
                try:
                    self._read_file(importer, path, is_named=path in named)
                except (OSError, FormatError) as error:
                    self.report.read.discard(path.resolve())
                    self.report.skipped.append((path, error))
        finally:
            importer.finish()

    def _read_file(self, importer: files.Importer, path: Path, *, is_named: bool) -> None:
        """A file that `is_named` is read whole, even if it does not start as a known format."""
        if path == files.STDIN:
            stdin: Any = sys.stdin.buffer
            report = importer.stream(stdin)
            self.report.read.add(path)
        elif importer.has_read(path):
            return
        else:
            if not is_named and files.peek(path) is None:
                files.refuse(path)
            report = importer.file(path)
        if report.unreadable or report.unknown:
            self.report.damaged.append((path, str(report)))

    def take(
        self, records: Iterable[Record | str], name: str, progress: Progress | None = None
    ) -> None:
        """Takes what a back end gave, where text says what it did not. `progress` counts spans."""
        receiver = self._receiver()
        try:
            for record in records:
                if isinstance(record, str):
                    self.report.damaged.append((name, record))
                    continue
                spans, damage = documents.spans_in(record)
                receiver.forward(spans)
                if damage is not None:
                    self.report.damaged.append((name, damage))
                if progress is not None:
                    progress(len(spans))
        finally:
            receiver.finish()

    def take_scores(self, path: Path) -> None:
        """Reads only the late scores in a file of spans."""
        with path.open("rb") as file:
            for line in lines.read(file):
                spans, _ = documents.spans_in(line.record or {})
                self._store.add(s for s in spans if s.attributes.get(n.RUNSPAN_SCOPE) == LATE_SCORE)

    def traces(self, *, by_session: bool = False) -> Iterator[Trace]:
        """Oldest first, with one in memory at a time. `by_session` keeps each session together."""
        groups = self._store.traces(by_session=by_session)
        return trace.from_spans(groups, self._store.session_scores.is_replaced, self._prices)


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
