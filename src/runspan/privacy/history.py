"""What a dispatch keeps of its previous chat, to tell what is new in the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from operator import is_
from typing import Any

from runspan.privacy.copying import Copier, TooLargeError, encode
from runspan.privacy.memo import Memo, Snapshot, key_of

_TEXTS = frozenset({str})


class History:
    def __init__(self) -> None:
        self.messages: Memo = Memo()
        self.definitions: Memo = Memo()
        self._fingerprints = Memo()
        self._previous: list[int] = []
        self._sent: list[Any] = []
        self._snapshot = Snapshot()

    def new(self, messages: Sequence[Any]) -> Sequence[Any]:
        """What is new in `messages`, and always the last one."""
        marks = self._marks(messages)
        previous, self._previous = self._previous, marks
        if marks[: len(previous)] == previous:
            return [*messages[len(previous) : -1], *messages[-1:]]
        unmatched, new = Counter(previous), []
        for message, mark in zip(messages[:-1], marks, strict=False):
            unmatched[mark] -= 1
            if unmatched[mark] < 0:
                new.append(message)
        return [*new, *messages[-1:]]

    def _marks(self, messages: Sequence[Any]) -> list[int]:
        """Most often the list is the one from before, unedited, with more at its end."""
        known = len(self._sent)
        is_longer = known <= len(messages) and all(map(is_, self._sent, messages))
        if not (is_longer and self._snapshot.is_unchanged()):
            known, self._snapshot = 0, Snapshot()
        self._fingerprints.next_chat()
        marks = [*self._previous[:known], *map(self._mark, messages[known:])]
        self._sent = list(messages)
        self._snapshot.add(messages[known:])
        return marks

    def _mark(self, message: Any) -> int:
        if type(message) is dict and _TEXTS.issuperset(map(type, values := (*message.values(),))):
            return hash(values)
        mark: int | None = self._fingerprints.get(key := key_of(message))
        if mark is None:
            self._fingerprints.put(key, message, mark := fingerprint(message))
        return mark


def fingerprint(value: Any) -> int:
    """A hash of all that the value holds, so that an edit in place shows as a difference."""
    try:
        return hash(encode(Copier(2**20).copy(value)))
    except TooLargeError:
        return id(value)
