"""Finds secrets in a file that is printed with line numbers, as `cat -n` and editors do.

The numbers hide whatever spans lines, such as a name on one line and its value on the next. So the
other rules run again on the text without them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from runspan._core.redaction.scanning import ScanRule

_NUMBER = r"(?:[\w./-]+[:-]| *L?)\d+(?:\t|→|[:-]| ?(?:\||│) ?|  )"
_NUMBERED_LINE = re.compile(rf"({_NUMBER}|)(.*)", re.DOTALL)


def rule(stems: str, scrub: Callable[[str], str]) -> ScanRule:
    """The scanner's rule for numbered lines.

    `stems` matches a part of every secret's name, and `scrub` applies the other rules.
    """
    return rf"(?m)^{_NUMBER}.*(?i:{stems})", partial(_scrub_lines, scrub)


def _scrub_lines(scrub: Callable[[str], str], data: bytes) -> bytes:
    lines = data.decode(errors="replace").split("\n")
    parts = [found.groups() for found in map(_NUMBERED_LINE.fullmatch, lines) if found]
    unnumbered = "\n".join(text for _, text in parts)
    if (clean := scrub(unnumbered)) is unnumbered:
        return data
    clean_lines = clean.split("\n")
    if len(clean_lines) != len(parts):  # A secret took several lines, so the numbers go.
        return clean.encode()
    pairs = zip(parts, clean_lines, strict=True)
    return "\n".join(number + text for (number, _), text in pairs).encode()
