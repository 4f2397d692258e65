"""Lines up what two runs said and did, and finds where they differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

from runspan._core.texts import as_text
from runspan._read.traces.run import ToolCall

_MOST_PIECES = 1500  # Matching takes time by the square of this.


class Piece(NamedTuple):
    """A piece of one text, and whether the other text differs there."""

    text: str
    differs: bool


class CallGroup(NamedTuple):
    """Neighbouring pairs of tool calls that are all the same, or all different."""

    differs: bool
    pairs: list[tuple[ToolCall | None, ToolCall | None]]


def marked(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    """Each text in pieces. Short texts are compared by words, and long ones by lines."""
    before, after = (re.findall(r"\s*\S+|\s+", text) for text in (old, new))
    if max(len(before), len(after)) > _MOST_PIECES:
        before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    if max(len(before), len(after)) > _MOST_PIECES:
        before, after = [old], [new]
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return (
        [Piece("".join(before[a:b]), step != "equal") for step, a, b, _, _ in steps if a < b],
        [Piece("".join(after[a:b]), step != "equal") for step, _, _, a, b in steps if a < b],
    )


def aligned(old: Sequence[ToolCall], new: Sequence[ToolCall]) -> list[CallGroup]:
    """The two runs' tool calls in pairs, where None stands for a call that one run lacks."""
    steps = groupby(_pairs(old, new), key=lambda step: step[0])
    return [CallGroup(differs, [pair for _, pair in group]) for differs, group in steps]


def _pairs(
    old: Sequence[ToolCall], new: Sequence[ToolCall]
) -> Iterator[tuple[bool, tuple[ToolCall | None, ToolCall | None]]]:
    matcher = SequenceMatcher(None, list(map(_as_key, old)), list(map(_as_key, new)))
    for step, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for pair in zip_longest(old[old_start:old_end], new[new_start:new_end]):
            yield step != "equal", pair


def _as_key(call: ToolCall) -> tuple[str, ...]:
    return call.name, as_text(call.arguments), as_text(call.result), call.outcome
