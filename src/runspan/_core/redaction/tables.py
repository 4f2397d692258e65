"""Finds the secret cells of a table: under a secret's heading, or beside a secret's name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from runspan._core.redaction import names
from runspan._core.redaction.names import Secrecy

Classifier = Callable[[str], Secrecy]
Row = Sequence[str]

_HEADING = re.compile(r"(?:[^\W\d][\w.()/#-]{0,63}(?: [\w.()/#-]{1,24}){0,3}|[#\d]?)")
_VALUE_HEADINGS = frozenset({"value", "values", "val", "default", "current", "setting", "content"})
_ABOUT_HEADINGS = frozenset(
    "type description status state required version count size age purpose meaning comment "
    "notes null nullable result source".split()
)
_OTHER_HEADINGS = frozenset("id name user username login email owner host service account".split())
_NO_VALUE = re.compile(
    r"(?i)\\N|nan|v?\d+(?:\.\d+)+\w{0,6}|[=#].*"
    r"|(?:n?var)?char(?:acter)?(?: varying)?(?:\(\d+\))?|text|str(?:ing)?|bytea|blob|uuid|opaque"
)


def is_heading(text: str) -> bool:
    return _HEADING.fullmatch(text) is not None and not names.looks_random(text)


def secret_cells(
    rows: Sequence[Row], classify: Classifier, *, has_header: bool | None = None
) -> Iterator[tuple[int, int]]:
    """Yields the row and column of each secret cell.

    If `has_header` is None, the first row decides whether it is a header.
    """
    if has_header is None:
        has_header = _is_header(rows, classify)
    header = rows[0] if has_header else ()
    columns = {place: secrecy for place, text in enumerate(header) if (secrecy := classify(text))}
    for number, row in enumerate(rows):
        if number == 0 and has_header:
            continue
        for place, secrecy in columns.items():
            if place < len(row) and is_secret(row[place], secrecy):
                yield number, place
        for place in _beside_a_name(row, header, classify):
            yield number, place


def is_secret(text: str, secrecy: Secrecy) -> bool:
    """Whether a cell is a secret, and not a null, a version or a column's type."""
    return names.is_secret(text, secrecy) and not _NO_VALUE.fullmatch(text)


def _is_header(rows: Sequence[Row], classify: Classifier) -> bool:
    """Whether the first row is a header.

    `token,user` is a header, and `token,swordfish` is a name and its value.
    """
    first = rows[0]
    if len(rows) < 2 or not all(map(is_heading, first)):
        return False
    if len(first) != 2 or not classify(first[0]):
        return True
    is_known = _last_word(first[1]) in _OTHER_HEADINGS | _ABOUT_HEADINGS or classify(first[1])
    return bool(is_known) or not is_heading(rows[1][0])


def _last_word(heading: str) -> str:
    return (names.words(heading) or [""])[-1]


def _beside_a_name(row: Row, header: Row, classify: Classifier) -> Iterator[int]:
    """Yields the columns of one row that hold the value of a secret named in that row."""
    for place, text in enumerate(row[:-1]):
        if not (secrecy := classify(text) if is_heading(text) else None):
            continue
        later = range(place + 1, min(len(row), len(header)))
        if valued := [each for each in later if _last_word(header[each]) in _VALUE_HEADINGS]:
            yield from (each for each in valued if is_secret(row[each], secrecy))
            continue
        value, heading = row[place + 1], header[place + 1] if later else ""
        is_pair = len(row) == 2 and value.count(" ") < 2
        if _last_word(heading) not in _ABOUT_HEADINGS and is_secret(
            value, secrecy if is_pair else "maybe"
        ):
            yield place + 1
