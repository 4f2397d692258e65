"""Finds the secret cells of a table: under a secret's heading, or beside a secret's name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from runspan._core.redaction import names
from runspan._core.redaction.names import Verdict

Judge = Callable[[str], Verdict]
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
    rows: Sequence[Row], judge: Judge, *, has_header: bool | None = None
) -> Iterator[tuple[int, int]]:
    """The row and column of each. With no `has_header`, the first row must show what it is."""
    if has_header is None:
        has_header = _is_header(rows, judge)
    header = rows[0] if has_header else ()
    columns = {place: verdict for place, text in enumerate(header) if (verdict := judge(text))}
    for number, row in enumerate(rows):
        if number == 0 and has_header:
            continue
        for place, verdict in columns.items():
            if place < len(row) and is_secret(row[place], verdict):
                yield number, place
        for place in _beside_a_name(row, header, judge):
            yield number, place


def is_secret(text: str, verdict: Verdict) -> bool:
    return names.is_secret(text, verdict) and not _NO_VALUE.fullmatch(text)


def _is_header(rows: Sequence[Row], judge: Judge) -> bool:
    """`token,user` is a header, and `token,swordfish` is a name and its value."""
    first = rows[0]
    if len(rows) < 2 or not all(map(is_heading, first)):
        return False
    if len(first) != 2 or not judge(first[0]):
        return True
    is_known = _last_word(first[1]) in _OTHER_HEADINGS | _ABOUT_HEADINGS or judge(first[1])
    return bool(is_known) or not is_heading(rows[1][0])


def _last_word(heading: str) -> str:
    return (names.words(heading) or [""])[-1]


def _beside_a_name(row: Row, header: Row, judge: Judge) -> Iterator[int]:
    for place, text in enumerate(row[:-1]):
        if not (verdict := judge(text) if is_heading(text) else None):
            continue
        later = range(place + 1, min(len(row), len(header)))
        if valued := [each for each in later if _last_word(header[each]) in _VALUE_HEADINGS]:
            yield from (each for each in valued if is_secret(row[each], verdict))
            continue
        value, heading = row[place + 1], header[place + 1] if later else ""
        is_pair = len(row) == 2 and value.count(" ") < 2
        if _last_word(heading) not in _ABOUT_HEADINGS and is_secret(
            value, verdict if is_pair else "maybe"
        ):
            yield place + 1
