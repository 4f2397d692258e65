"""Remembers an agent's previous chat, to tell which messages of the next chat are new."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import accumulate, chain
from typing import Any

from runspan._core.copying import Copier, TooLargeError
from runspan._core.privacy.memo import Memo, SharedMemo
from runspan._core.privacy.tool_parts import AppliedRule
from runspan._core.texts import encode

_TEXTS = frozenset({str})


class History:
    """The hashes and the redacted messages of one agent's previous chat.

    A chat outside any agent passes `owner`, which says whose conversation it is. Its earlier chats
    are then looked up in the memo that the whole process shares.
    """

    def __init__(self, owner: Hashable = None) -> None:
        self._owner = owner
        self.messages: Memo[tuple[str, list[AppliedRule]]] = Memo()
        self._hashes: Memo[int] = Memo()
        self._previous: list[int] = []

    def new(self, messages: Sequence[Any], shared: SharedMemo) -> Sequence[Any]:
        """What is new in `messages`, and always the last one."""
        self._hashes.next_chat()
        hashes = _hashes_of_texts(messages) or [self._hash(message) for message in messages]
        previous, self._previous = self._previous, hashes
        if self._owner is not None:
            previous = hashes[: self._sent_before(hashes, shared)]
        if hashes[: len(previous)] == previous:
            return [*messages[len(previous) : -1], *messages[-1:]]
        unmatched, new = Counter(previous), []
        for message, each in zip(messages[:-1], hashes, strict=False):
            unmatched[each] -= 1
            if unmatched[each] < 0:
                new.append(message)
        return [*new, *messages[-1:]]

    def _sent_before(self, hashes: list[int], shared: SharedMemo) -> int:
        """How many of the first messages were the whole of an earlier chat of the same owner."""
        prefixes = list(accumulate(hashes, lambda *pair: hash(pair), initial=hash(self._owner)))
        known = (count for count in reversed(range(len(prefixes))) if shared.get(prefixes[count]))
        count = next(known, 0)
        shared.put(prefixes[-1], True)
        return count

    def _hash(self, message: Any) -> int:
        """A hash that is the same for equal messages, cached by the message's fingerprint.

        The fingerprint alone is quick, but equal messages may have different fingerprints.
        """
        if type(message) is dict and _TEXTS.issuperset(map(type, values := (*message.values(),))):
            return hash(values)
        found = self._hashes.get(key := self._hashes.fingerprint(message))
        if found is None:
            self._hashes.put(key, found := hash_of_copy(message))
        return found


def _hashes_of_texts(messages: Sequence[Any]) -> list[int] | None:
    """The hashes of all messages at once, or None unless they hold only text."""
    if set(map(type, messages)) != {dict}:
        return None
    values = list(map(tuple, map(dict.values, messages)))
    is_text = _TEXTS.issuperset(map(type, chain.from_iterable(values)))
    return list(map(hash, values)) if is_text else None


def hash_of_copy(value: Any) -> int:
    """A hash that is the same for any two values that would leave as the same JSON."""
    try:
        return hash(encode(Copier(2**20).copy(value)))
    except TooLargeError:
        return id(value)
