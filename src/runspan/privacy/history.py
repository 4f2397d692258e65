"""What a dispatch keeps of its previous chat, to tell what is new in the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from runspan.events import Content
from runspan.privacy.copying import Copier, TooLargeError, encode
from runspan.privacy.memo import Memo

_DEPTH = 8


class History:
    def __init__(self) -> None:
        self.messages: Memo[str] = Memo()
        self.definitions: Memo[Content] = Memo()
        self._previous: list[Any] = []

    def new(self, messages: Sequence[Any]) -> Sequence[Any]:
        """What is new in `messages`, and always the last one."""
        previous, known = self._previous, len(self._previous)
        try:
            start = messages[:known]
            appended = (start if type(start) is list else list(start)) == previous
        except Exception:  # A value such as an array has no truth to its equality.
            appended = False
        if appended:
            previous += map(_snapshot, messages[known:])
            return messages[known:] or messages[-1:]
        self._previous = [_snapshot(message) for message in messages]
        unmatched = Counter(map(fingerprint, previous))
        new = []
        for message in messages[:-1]:
            unmatched[mark := fingerprint(message)] -= 1
            if unmatched[mark] < 0:
                new.append(message)
        return [*new, *messages[-1:]]


def _snapshot(value: Any, depth: int = 0) -> Any:
    """A copy of the dicts and lists, so that an edit in place shows as a difference."""
    if type(value) is dict and depth < _DEPTH:
        return {key: _snapshot(item, depth + 1) for key, item in value.items()}
    if type(value) is list and depth < _DEPTH:
        return [_snapshot(item, depth + 1) for item in value]
    return value


def fingerprint(message: Any) -> int:
    try:
        return hash(encode(Copier(2**20).copy(message)))
    except TooLargeError:
        return id(message)
