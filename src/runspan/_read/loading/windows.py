"""Finds every trace through a search that has a limit and no cursor, window by window."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import time
from typing import Generic, TypeVar

from runspan._send.backends.fetching import SourceError, iso_time

T = TypeVar("T")

_LIMITS = (500, 5_000, 50_000)
_AHEAD_S = 1800  # A writer's clock may be fast.
_NARROWEST_S = 600  # A window this narrow is not refused for its width.
_REFUSALS = (400, 413, 414, 500)
_OVERLAP_OF_HALVES_S = 900


@dataclass(kw_only=True)
class WindowSearch(Generic[T]):
    """Searches from the newest window to the oldest.

    Args:
        search: takes a start, an end and a limit. It gives what it found, and whether the limit
            may have cut that short.
        first_s: the width of the first window. Each later one is twice as wide, up to `widest_s`.
        by_arrival: whether a trace is found only by a window that also holds its arrival. Windows
            then overlap, and a full one gets a higher limit before it is halved.
        hidden_s: the last seconds that the server does not search yet.
    """

    search: Callable[[int, int, int], tuple[T, bool]]
    first_s: int
    widest_s: int
    by_arrival: bool = False
    hidden_s: int = 0

    def between(self, since_s: int, until_s: int | None) -> Iterator[T | str]:
        """Yields each window's result, and a text wherever something may be missing."""
        present_s = int(time()) - self.hidden_s
        end_s = until_s or int(time()) + _AHEAD_S
        width_s, widest_s = self.first_s, self.widest_s
        while end_s > since_s:
            start_s = max(end_s - width_s, since_s)
            if start_s > present_s:  # It would be a window of the future alone.
                start_s, end_s = present_s, min(end_s, present_s + width_s)
            try:
                first = self.search(start_s, end_s, _LIMITS[0])
            except SourceError as error:
                if error.status not in _REFUSALS or end_s - start_s <= _NARROWEST_S:
                    raise
                width_s = widest_s = (end_s - start_s) // 2
                continue
            yield from self._whole(start_s, end_s, present_s, first)
            if start_s <= since_s:
                return
            end_s = (start_s + end_s) // 2 if self.by_arrival else start_s
            width_s = min(width_s * 2, widest_s)

    def _whole(
        self, start_s: int, end_s: int, present_s: int, first: tuple[T, bool]
    ) -> Iterator[T | str]:
        """Yields all that one window has, by halving it while its search is full."""
        found, is_full = first
        past_s = min(end_s, present_s) - start_s  # The future is never halved.
        if is_full and (self.by_arrival or past_s <= 1):
            found, is_full = self._with_higher_limits(start_s, end_s, found)
        if not is_full:
            yield found
        elif past_s <= 1:
            yield found
            yield f"too many traces began at {iso_time(start_s)} to list, and some are missing"
        else:
            if self.by_arrival:
                yield found
                yield "its searches are full, so traces that reached it late may be missing"
            middle_s = start_s + past_s // 2
            overlap_s = min(past_s // 4, _OVERLAP_OF_HALVES_S) if self.by_arrival else 0
            for half in ((start_s, middle_s + overlap_s), (middle_s, end_s)):
                yield from self._whole(*half, present_s, self.search(*half, _LIMITS[0]))

    def _with_higher_limits(self, start_s: int, end_s: int, found: T) -> tuple[T, bool]:
        """Repeats a full search with higher limits, and says if it is still full."""
        for limit in _LIMITS[1:]:
            try:
                found, is_full = self.search(start_s, end_s, limit)
            except SourceError as error:
                if error.status not in _REFUSALS:
                    raise
                break  # The server has a highest limit.
            if not is_full:
                return found, False
        return found, True
