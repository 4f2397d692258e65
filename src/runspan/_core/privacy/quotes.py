"""Removes quotes of tools' values from an error's text, however the error has escaped them."""

from __future__ import annotations

import json
import marshal
import re
import sys
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal
from urllib.parse import quote, quote_plus

from runspan._core.copying import NOT_CLONEABLE, Copier, TooLargeError
from runspan._core.events import Content
from runspan._core.faults import raise_if_signalled
from runspan._core.privacy.snapshots import plain_bytes
from runspan._core.privacy.tools import NO_RULE, Rule
from runspan._core.redaction.redactor import REDACTED, Redactor
from runspan._core.texts import encode, parse_json

REMEMBERED_BYTES = 8 * 2**20  # of the values of one run's tool calls
_CALL_BYTES = 1024  # what remembering a call costs, beside its values
_LONGEST_CHAIN = 32
_READ_CHARS = 2**22
_SHORTEST = 4  # A shorter value is a quote only where it stands as a word of its own.
_BYTES = re.compile(r'(?<=")\[\d+ bytes\](?=")')
_WORD = re.compile(r"\\[nrt]|%[0-9A-F]{2}|([^\W_]+)")


class RecentSet:
    """The last `size` distinct items that were added. Threads may share it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._items: OrderedDict[object, None] = OrderedDict()

    def add(self, item: object) -> None:
        self._items[item] = None
        if len(self._items) > self._size:
            self._items.popitem(last=False)

    def __contains__(self, item: object) -> bool:
        return item in self._items


# The ids of traces in which a tool has values that no switch lets out. Another library's error in
# such a trace may quote those values.
traces_with_hidden_values = RecentSet(16_384)


def chain_of(error: BaseException | None) -> list[BaseException]:
    """The exception, and those that led to it or that it groups."""
    chain = [] if error is None else [error]
    for each in chain:
        for earlier in (each.__cause__, each.__context__, *getattr(each, "exceptions", ())):
            is_new = earlier is not None and not any(earlier is known for known in chain)
            if is_new and isinstance(earlier, BaseException) and len(chain) < _LONGEST_CHAIN:
                chain.append(earlier)
    return chain


class ToolCall:
    """One call's arguments, result and errors, kept so that quotes of them can be found.

    The values are stored packed, and are read only when an error's text has to be redacted.
    """

    __slots__ = ("_hidden", "arguments", "errors", "failed", "number", "result", "rule", "size")

    def __init__(self, number: int) -> None:
        self.number = number
        self.size = 0
        self.arguments: str | bytes | None = None  # as `_packed` gives them
        self.result: str | bytes | None = None
        self.errors: list[str] = []
        self.rule = NO_RULE
        self.failed = False
        self._hidden: tuple[object, Quotable] | None = None

    def hidden(self, redactor: Redactor, *, shown: bool) -> Quotable:
        """The call's values that must not leave.

        If the switches allow the call to be `shown`, those are only the values that redaction
        removes.
        """
        state = shown, self.failed, self.rule, len(self.errors), id(self.arguments), id(self.result)
        if self._hidden is None or self._hidden[0] != state:
            self._hidden = state, Quotable(self._hidden_texts(redactor, shown=shown))
        return self._hidden[1]

    def _hidden_texts(self, redactor: Redactor, *, shown: bool) -> Iterator[str]:
        arguments, result = _unpacked(self.arguments), _unpacked(self.result)
        if not shown or self.rule.withheld:
            yield from _leaves([arguments, result, self.errors])
            return
        hidden = list(_leaves(arguments)) if self.rule.code_runner else []
        for value in (arguments, result):
            try:
                hidden += _removed(value, (self.rule.redactor or redactor).data(value))
            except Exception as error:  # The value was withheld, and that has been reported.
                raise_if_signalled(error)
                hidden += _leaves(value)
        yield from hidden
        if NOT_CLONEABLE in hidden:  # Any part of the error could be a quote of it.
            yield from self.errors


class ToolCalls:
    """The recent tool calls of one run, within `REMEMBERED_BYTES`. The oldest are forgotten."""

    def __init__(self) -> None:
        self._recent: deque[ToolCall] = deque()
        self._count = self._size = 0
        self._unknown_up_to = -1  # the number of the last call whose values are not known

    def begin(self) -> ToolCall:
        """Adds a call, and returns its record."""
        self._count += 1
        self._recent.append(call := ToolCall(self._count))
        self._grow(call, _CALL_BYTES)
        return call

    def keep(self, call: ToolCall, field: Literal["arguments", "result"], value: Any) -> None:
        """Stores a call's arguments or result. A value that is too large counts as unknown."""
        try:
            packed = _packed(value)
        except TooLargeError:
            self._unknown_up_to = max(self._unknown_up_to, call.number)
            return
        setattr(call, field, packed)
        self._grow(call, sys.getsizeof(packed))

    def fail(self, call: ToolCall, errors: Iterable[str]) -> None:
        """Marks the call as failed, and stores the texts of its errors."""
        texts = list(errors)
        call.errors += texts
        call.failed = True
        self._grow(call, sum(map(sys.getsizeof, texts)))

    def add_unknown(self) -> None:
        """Notes a call whose values runspan has not seen, such as one that another tracer made."""
        self._unknown_up_to = max(self._unknown_up_to, 0)

    def _grow(self, call: ToolCall, size: int) -> None:
        """Counts `size` more bytes for the call, and forgets old calls to stay in budget."""
        if call.number > self._unknown_up_to:
            call.size += size
            self._size += size
        with suppress(IndexError):  # Another thread has emptied it.
            while self._size > REMEMBERED_BYTES:
                oldest = self._recent.popleft()
                self._size -= oldest.size
                self._unknown_up_to = max(self._unknown_up_to, oldest.number)

    def quotable(self, inside: ToolCall | None) -> list[ToolCall] | None:
        """The calls that an error may quote, or None if the values of some are not known.

        An error `inside` a call may quote that call or a later one. Any other may quote all.
        """
        first = inside.number if inside else 0
        if first <= self._unknown_up_to:
            return None
        return list(takewhile(lambda call: call.number >= first, reversed(self._recent.copy())))


class Quotable:
    """Texts that may not leave, in the forms that an error may give them."""

    def __init__(self, texts: Iterable[str]) -> None:
        whole = {text.strip() for text in texts} - {"", REDACTED}
        lines = {line.strip() for text in whole for line in text.splitlines()}
        self.quotes = whole | {line for line in lines if len(line) >= 2 * _SHORTEST}
        self.quotes |= {each for text in whole if len(text) < 4096 for each in _spellings(text)}
        self.all_text = "\0".join(whole).lower()


def without_quotes(text: str, hidden: Iterable[tuple[Quotable, bool]]) -> str:
    """The text with each quote of a hidden value replaced by `REDACTED`.

    Each item of `hidden` has one call's values, and whether that call failed. Whole values and
    whole lines are always removed. A failed call's error may also quote fragments, so any word that
    occurs in such a call's values is removed too.
    """
    quotes: set[str] = set()
    of_failures = []
    for quotable, failed in hidden:
        quotes.update(each for each in quotable.quotes if each in text)
        if failed and quotable.all_text:
            of_failures.append(quotable.all_text)
    for each in sorted(quotes, key=len, reverse=True):
        if len(each) >= _SHORTEST:
            text = text.replace(each, REDACTED)
        else:
            text = re.sub(rf"(?<!\w){re.escape(each)}(?!\w)", REDACTED, text)
    if not of_failures:
        return text
    all_text = "\0".join(of_failures)
    words = {word for word in _WORD.findall(text) if len(word) >= _SHORTEST}
    pieces = {word for word in words if word.lower() in all_text}
    return _WORD.sub(lambda match: REDACTED if match[1] in pieces else match[0], text)


def rules_of(calls: Iterable[ToolCall], inside: ToolCall | None) -> list[Rule]:
    """The rules of the calls that failed, which hold for the text of an error too."""
    failed = (call for call in calls if call.failed or call is inside)
    return list({call.rule: None for call in failed if call.rule.redactor})


def _spellings(text: str) -> Iterator[str]:
    """The ways in which an error may escape the text: as Python, as JSON or in a URL."""
    yield from (repr(text)[1:-1], ascii(text)[1:-1], json.dumps(text)[1:-1])
    yield from (quote(text, safe=""), quote(text), quote_plus(text))


def _packed(value: Any) -> str | bytes:
    """The value in a form whose size is known, and that keeps none of the application's objects.

    Raises `TooLargeError` for one that is too large to be searched for.
    """
    value = value.value if type(value) is Content else value
    if type(value) is str:
        return value
    return plain_bytes(value) or marshal.dumps(Copier(_READ_CHARS).copy(value))


def _unpacked(packed: str | bytes | None) -> Any:
    """Turns what `_packed` gave back into plain data.

    A copy holds only the size of a `bytes` value, so such a value is marked as unreadable.
    """
    if packed is None or isinstance(packed, str):
        return packed and (parse_json(packed) or packed)
    copy = Copier(sys.maxsize).copy(marshal.loads(packed))
    return json.loads(_BYTES.sub(NOT_CLONEABLE, encode(copy)))


def _leaves(data: Any) -> Iterator[str]:
    """Every text and number in the data, as text."""
    if isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif data is not None and not isinstance(data, bool):
        yield str(data)


def _removed(data: Any, redacted: Any) -> Iterator[str]:
    """The texts of `data` that its `redacted` copy lacks."""
    if data == redacted:
        return
    if isinstance(data, str) and isinstance(redacted, str) and redacted != REDACTED:
        yield from set(_WORD.findall(data)) - set(_WORD.findall(redacted))
    elif isinstance(data, dict) and isinstance(redacted, dict):
        yield from _removed([*data, *data.values()], [*redacted, *redacted.values()])
    elif isinstance(data, list) and isinstance(redacted, list) and len(data) == len(redacted):
        for item, left in zip(data, redacted, strict=True):
            yield from _removed(item, left)
    else:
        yield from _leaves(data)
