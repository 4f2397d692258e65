"""What was read of an input, and what was not."""

from __future__ import annotations

from collections import Counter

import msgspec

from runspan._core.lines import Line, why_unreadable

_NAMED = 5
_MOST_TYPES = 100


class Report(msgspec.Struct):
    """What was read of one input. `str(report)` says it in a line.

    `records` counts what was read, and `unknown` counts skipped records by type. `unreadable`
    counts lines that could not be read, `unreadable_lines` has the first few of their numbers, and
    `cause` says what was wrong with the first. `oversized` counts lines over 16 MiB, and `torn`
    says that the last line was cut off.
    """

    format: str | None = None
    records: int = 0
    unknown: Counter[str] = msgspec.field(default_factory=Counter)
    unreadable: int = 0
    unreadable_lines: list[int] = []
    oversized: int = 0
    torn: bool = False
    cause: str | None = None

    def _skip(self, label: object) -> None:
        """Counts a skipped record under its type."""
        known = (name := str(label)[:60]) in self.unknown or len(self.unknown) < _MOST_TYPES
        self.unknown[name if known else "others"] += 1

    def _no_use(self, cause: str) -> None:
        """Takes back the count of a valid record that has nothing to trace."""
        self.records -= 1
        self.cause = self.cause or (None if self.records > 0 else cause)

    def _cannot_read(self, line: Line, cause: str | None = None) -> None:
        if not self.unreadable:
            self.cause = f"line {line.number}: {cause or why_unreadable(line)}"
        self.unreadable += 1
        self.oversized += bool(line.oversized)
        if len(self.unreadable_lines) < _NAMED:
            self.unreadable_lines.append(line.number)

    def __str__(self) -> str:
        said = [f"{counted(self.records, 'record')} of {self.format or 'no known format'}"]
        if self.unknown:
            types = ", ".join(name for name, _ in self.unknown.most_common(_NAMED))
            said.append(f"skipped {counted(self.unknown.total(), 'unknown record')} ({types})")
        if self.unreadable:
            numbers = ", ".join(map(str, self.unreadable_lines))
            more = ", ..." if self.unreadable > _NAMED else ""
            said.append(f"skipped {counted(self.unreadable, 'unreadable line')} ({numbers}{more})")
            said.append(str(self.cause))
        if self.oversized:
            said.append(f"{self.oversized} over the 16 MiB limit")
        if self.torn:
            said.append("the last line is torn")
        return "; ".join(said)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 run" or "2 runs"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
