"""Removes secrets from text. One pass of RE2 shows which rules, if any, have work to do."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

from runspan._core import forks

# A pattern, and what to do with a text that matches it.
ScanRule = tuple[str, Callable[[bytes], bytes]]

Range = tuple[int, int]

_COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\\e)\[[0-9;]{0,20}m"
_COLOURS = re.compile(_COLOUR.encode())


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """Compiles an RE2 pattern for bytes, or raises a `ValueError` that says why not.

    Call it at each use and do not keep the result, which a forked child may have to replace.
    """
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"redact_patterns: {pattern!r} is not valid RE2: {cause}") from None


def without(text: str, secrets: Iterable[Range]) -> str:
    """The text with each of the ranges in `secrets` replaced by `REDACTED`."""
    pieces, done = list[str](), 0
    for start, end in sorted(secrets):
        if start >= done:
            pieces += text[done:start], "REDACTED"
            done = end
    return "".join((*pieces, text[done:]))


def keeping_groups(pattern: str) -> ScanRule:
    """A rule that replaces each match by `REDACTED`, between its first two groups."""
    return pattern, partial(_substitute, pattern, _between_groups)


def keeping_nothing(pattern: str) -> ScanRule:
    """A rule that replaces each whole match by `REDACTED`, unless the match is empty."""
    return pattern, partial(_substitute, pattern, lambda match: b"REDACTED" if match[0] else b"")


def _substitute(pattern: str, replacement: Callable[[Any], bytes], data: bytes) -> bytes:
    return compile_pattern(pattern).sub(replacement, data)  # type: ignore[no-any-return]


def _between_groups(match: Any) -> bytes:
    before, after = (*match.groups(b""), b"", b"")[:2]
    return b"%sREDACTED%s" % (before, after)


class Scanner:
    """Applies many rules to a text, but runs only those whose pattern the text matches."""

    def __init__(self, rules: Iterable[ScanRule]) -> None:
        self._rules = list(rules)
        self._scans: list[None] = []  # One item for each scan under way. A list needs no lock.
        self._compile()
        forks.watch(self)

    def _compile(self) -> None:
        import re2

        options = re2.Options()
        options.max_mem = 32 * 2**20
        self._any = re2.Set.SearchSet(options)
        for pattern, _ in self._rules:
            self._any.Add(pattern.encode())
        self._coloured = self._any.Add(_COLOUR.encode())
        self._any.Compile()

    def after_fork(self) -> None:
        """Replaces the compiled patterns if a thread was scanning at the moment of the fork.

        RE2 matches without the GIL and under locks of its own, which that thread may still hold.
        """
        if self._scans:
            import re2

            re2.purge()
            compile_pattern.cache_clear()
            self._compile()

    def finds(self, text: str) -> bool:
        """Whether any rule's pattern matches the text."""
        self._scans.append(None)
        try:
            return bool(self._any.Match(text.encode(errors="replace")))
        finally:
            self._scans.pop()

    def scrub(self, text: str) -> str:
        """The text without its secrets, or the same object if it has none.

        A text with a secret also loses its terminal colours, which could split the secret.
        """
        self._scans.append(None)
        try:
            data = text.encode(errors="replace")
            matched = self._any.Match(data)
            if matched and self._coloured in matched:
                data = _COLOURS.sub(b"", data)
                matched = self._any.Match(data)
            if not matched:
                return text
            scrubbed = data
            for index in sorted(set(matched) - {self._coloured}):
                scrubbed = self._rules[index][1](scrubbed)
            return text if scrubbed == data else scrubbed.decode(errors="replace")
        finally:
            self._scans.pop()
