"""Finds an exception's text where a span or a log record repeats it, and keeps its type."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from runspan._core.conventions import names as n
from runspan._core.privacy.quotes import chain_of
from runspan._core.redaction.redactor import REDACTED
from runspan._core.spans import attributes_of

_TRACEBACK = "Traceback (most recent call last):"
_CLASS_NAME = re.compile(r"((?:\w+\.)*([A-Z]\w*))(?::|\Z)")
_SHORTEST_QUOTE = 4


def type_in(description: str) -> str | None:
    """The exception's class in a status such as "KeyError: 'ann'", which may be its only record."""
    found = _CLASS_NAME.match(description)
    return found[1] if found and _is_exception_class(found[2]) else None


@lru_cache(maxsize=1024)
def _is_exception_class(name: str) -> bool:
    if name.endswith(("Error", "Exception")):
        return True
    classes: list[type] = [BaseException]
    for each in classes:
        classes += type.__subclasses__(each)
    return any(each.__name__ == name for each in classes)


def stated_on(holders: Iterable[Any]) -> set[str]:
    """The exceptions' messages that these spans, events or log records have as attributes."""
    return _quotable(attributes_of(holder).get(n.EXCEPTION_MESSAGE) for holder in holders)


def being_handled() -> set[str]:
    """The texts of the exception that this thread is handling, which a log call often quotes."""
    chain = chain_of(sys.exc_info()[1])
    texts = {each for error in chain for each in error.args if type(each) is str}
    names = (error.filename for error in chain if isinstance(error, OSError))
    return _quotable((*texts, *names, *(repr(text)[1:-1] for text in texts)))


def _quotable(texts: Iterable[object]) -> set[str]:
    """Those of the values that are texts, and long enough to be recognised in another text."""
    return {text for text in texts if isinstance(text, str) and len(text) >= _SHORTEST_QUOTE}


def without(value: Any, messages: Collection[str]) -> Any:
    """Plain data with these messages, and any printed traceback, replaced."""
    if isinstance(value, dict):
        return {key: without(item, messages) for key, item in value.items()}
    if isinstance(value, list):
        return [without(item, messages) for item in value]
    if not isinstance(value, str):
        return value
    if _TRACEBACK in value:
        before, _, trace = value.partition(_TRACEBACK)
        types = list(filter(None, map(type_in, trace.splitlines())))
        value = f"{before}{types[-1]}: {REDACTED}" if types else before + REDACTED
    for message in sorted(messages, key=len, reverse=True):
        value = value.replace(message, REDACTED)
    return value
