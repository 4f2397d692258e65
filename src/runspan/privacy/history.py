"""What a dispatch keeps of its previous chat, to tell what is new in the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from runspan.privacy.copying import Copier, TooLargeError, encode
from runspan.privacy.memo import Memo

_TEXTS = frozenset({str})


class History:
    def __init__(self) -> None:
        self.messages: Memo = Memo()
        self.definitions: Memo = Memo()
        self._previous: list[int] = []

    def new(self, messages: Sequence[Any]) -> Sequence[Any]:
        """What is new in `messages`, and always the last one."""
        marks = list(map(fingerprint, messages))
        unmatched, self._previous = Counter(self._previous), marks
        new = []
        for message, mark in zip(messages[:-1], marks, strict=False):
            unmatched[mark] -= 1
            if unmatched[mark] < 0:
                new.append(message)
        return [*new, *messages[-1:]]


def fingerprint(message: Any) -> int:
    """A hash of the message's values, so that an edit in place shows as a difference."""
    if type(message) is dict and _TEXTS.issuperset(map(type, message.values())):
        return hash(tuple(message.values()))
    try:
        return hash(encode(Copier(2**20).copy(message)))
    except TooLargeError:
        return id(message)
