"""Kubernetes Secrets as kubectl takes or prints them. Every value is secret, whatever its name."""

from __future__ import annotations

import re

TRIGGER = r"""kind\\*"?: *\\*["']?Secret\b|create secret """
DATA_KEYS = ("data", "stringData")

_KIND = re.compile(rb"""(?m)^([-+ ]*)kind: *["']?Secret["']?\r?$""")
_ENTRY = re.compile(rb"([-+ ]*[^\s:]+: +)(?![|>][-+]?\r?$)\S.*?(\r?)")
_ON_ONE_LINE = re.compile(rb'(?m)^(?=.*kind\\*": *\\*"Secret\b).*')
_JSON_DATA = re.compile(rb'(?:data|stringData)\\*": *\{[^{}]*\}')
_JSON_VALUE = re.compile(rb'(": *\\*")[^"\\]+')
_CREATION = re.compile(rb"create secret (?:\\\r?\n|[^\n|;&])*")
_LITERAL = re.compile(rb"""(--from-literal[= ]["']?[\w.-]+=["']?)[^\s"'$\\][^\s"']*""")


def scrub(data: bytes) -> bytes:
    """The text without the values of any Secret in it, in YAML, JSON or a kubectl command."""
    data = _CREATION.sub(lambda command: _LITERAL.sub(rb"\1REDACTED", command[0]), data)
    data = _ON_ONE_LINE.sub(lambda line: _JSON_DATA.sub(_without_values, line[0]), data)
    lines = data.split(b"\n")
    done = 0
    for number, line in enumerate(lines):
        if number >= done and (kind := _KIND.match(line)):
            first, done = _object_around(lines, number, depth=len(kind[1]))
            _scrub_object(lines, first, done, depth=len(kind[1]))
    return b"\n".join(lines)


def _without_values(mapping: re.Match[bytes]) -> bytes:
    return _JSON_VALUE.sub(rb"\1REDACTED", mapping[0])


def _depth(line: bytes) -> int:
    """Where the line's key starts, after a diff's mark and a list's dash."""
    return len(line) - len(line.lstrip(b"-+ "))


def _object_around(lines: list[bytes], number: int, *, depth: int) -> tuple[int, int]:
    """The first line of the YAML object that has line `number`, and the line after it."""

    def is_outside(line: bytes) -> bool:
        return line.startswith(b"---") or (bool(line.strip()) and _depth(line) < depth)

    def starts_item(line: bytes) -> bool:
        return depth >= 2 and _depth(line) == depth and line[depth - 2 : depth] == b"- "

    first, end = number, number + 1
    while first and not starts_item(lines[first]) and not is_outside(lines[first - 1]):
        first -= 1
    while end < len(lines) and not (is_outside(lines[end]) or starts_item(lines[end])):
        end += 1
    return first, end


def _scrub_object(lines: list[bytes], first: int, end: int, *, depth: int) -> None:
    """Replaces, in `lines`, the values under the object's `data` and `stringData`."""
    is_data, entry_depth = False, 0
    for number in range(first, end):
        line = lines[number]
        own_depth = _depth(line)
        if not line.strip():
            continue
        if own_depth <= depth:
            is_data = line[own_depth:].strip().removesuffix(b":").decode("latin-1") in DATA_KEYS
            entry_depth = 0
        elif is_data and entry_depth and own_depth > entry_depth:  # a line of a block
            lines[number] = line[:own_depth] + b"REDACTED"
        elif is_data:
            entry_depth = own_depth
            if entry := _ENTRY.fullmatch(line):
                lines[number] = b"%sREDACTED%s" % entry.groups()
