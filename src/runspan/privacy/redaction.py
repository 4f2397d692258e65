"""Removes secrets from plain data: by key at any depth, and by shape in any text."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from runspan.privacy import secrets
from runspan.privacy.copying import MAX_DEPTH, encode, parse_json

REDACTED = "REDACTED"

# Agents resend their history on every turn, so texts found clean are remembered. Only their
# hashes are kept, which is safe where a hash has 64 bits.
_REMEMBERED = 2048 if sys.hash_info.width >= 64 else 0
_NOT_PLAIN = (r"\x00\s*[{\[]", ";base64,")


def compile_pattern(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"redact_patterns: {pattern!r} is not valid RE2: {cause}") from None


class Scanner:
    """Patterns that are all tried in one pass over a text."""

    def __init__(self, built_in: Iterable[str], added: Iterable[str] = ()) -> None:
        import re2

        self._rules = [(compile_pattern(p), _keeping_groups) for p in built_in]
        self._rules += [(compile_pattern(p), _keeping_nothing) for p in added]
        self._any = re2.Set.SearchSet()
        for pattern, _ in self._rules:
            self._any.Add(pattern.pattern)
        self._any.Compile()

    def finds(self, text: str) -> bool:
        return bool(self._any.Match(text.encode()))

    def scrub(self, text: str) -> str:
        data = text.encode()
        matched = self._any.Match(data)
        if not matched:
            return text
        for index in sorted(matched):
            pattern, replacement = self._rules[index]
            data = pattern.sub(replacement, data)
        return data.decode(errors="replace")


def _keeping_groups(match: Any) -> bytes:
    before, after = (*match.groups(b""), b"", b"")[:2]
    return b"%sREDACTED%s" % (before, after)


def _keeping_nothing(match: Any) -> bytes:
    return b"REDACTED" if match.group() else b""


def _words(key: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())


@lru_cache(maxsize=64)
def _scanner(keys: frozenset[str], patterns: tuple[str, ...]) -> Scanner:
    built_in = ["[_-]?".join(_words(key)) for key in secrets.SECRET_KEYS]
    added = [r"\b" * key.isascii() + "[_ -]?".join(w) for key in keys if (w := _words(key))]
    assignments = secrets.assignment_patterns("|".join(built_in + added))
    return Scanner(secrets.CREDENTIAL_PATTERNS + secrets.CONTEXT_PATTERNS + assignments, patterns)


class Redactor:
    """The built-in rules, with more `keys` and `patterns`, and `functions` that run last."""

    def __init__(
        self,
        keys: Iterable[str] = (),
        patterns: Iterable[str] = (),
        functions: Iterable[Callable[[str], str]] = (),
    ) -> None:
        self._keys, self._patterns = frozenset(keys), tuple(patterns)
        self._functions = tuple(functions)
        self._scrub = _scanner(self._keys, self._patterns).scrub
        self._exact = {"".join(_words(key)) or key for key in self._keys}
        self._endings = tuple(key.replace(" ", "") for key in secrets.SECRET_KEYS)
        self._clean: set[int] = set()
        self._verdicts: dict[str, bool] = {}

    def extended(self, keys: Iterable[str], functions: Iterable[Callable[[str], str]]) -> Redactor:
        return Redactor(self._keys.union(keys), self._patterns, (*functions, *self._functions))

    def data(self, value: Any, *, schema: bool = False, functions: bool = True) -> Any:
        """A redacted copy. In a `schema`, a secret's name leads to its description, which stays."""
        return self._walk(value, self.text if functions else self.by_rules, schema, 0)

    def text(self, text: str) -> str:
        text = self.by_rules(text)
        for function in self._functions:
            text = function(text)
            if not isinstance(text, str):
                raise TypeError("a redactor must return a string")
        return text

    def are_plain(self, texts: Iterable[str]) -> bool:
        """Shows in one pass that no text has a secret, JSON or a data URI. False proves nothing."""
        if self._patterns or self._functions:  # These may depend on where a text starts or ends.
            return False
        return not _scanner(self._keys, _NOT_PLAIN).finds("\0" + "\0".join(texts))

    def by_rules(self, text: str, depth: int = 0) -> str:
        """Applies keys and patterns, but none of the user's functions."""
        if hash(text) in self._clean:
            return text
        result = text
        parsed = parse_json(text)
        if parsed is not None:
            redacted = self._walk(parsed, lambda s: self.by_rules(s, depth + 8), False, depth)
            if redacted != parsed:
                return encode(redacted)
            # What parsing hides, such as the first of two equal keys, is still in the text.
            if encode(parsed) != text and (scrubbed := self._scrub(text)) != text:
                return scrubbed if parse_json(scrubbed) is not None else encode(parsed)
        else:
            result = self._scrub(text)
        if result is text and _REMEMBERED:
            if len(self._clean) >= _REMEMBERED:
                self._clean.clear()
            self._clean.add(hash(text))
        return result

    def is_secret(self, key: str) -> bool:
        verdict = self._verdicts.get(key)
        if verdict is None:
            name = "".join(_words(key)) or key
            verdict = name in self._exact or (
                name.endswith(self._endings) and not name.endswith(secrets.HARMLESS_KEYS)
            )
            if len(self._verdicts) < 1024 and len(key) <= 64:
                self._verdicts[key] = verdict
        return verdict

    def _walk(self, value: Any, text: Callable[[str], str], schema: bool, depth: int) -> Any:
        if isinstance(value, str):
            return text(value)
        if not isinstance(value, dict | list):
            return value
        if depth > MAX_DEPTH:
            return REDACTED
        if isinstance(value, list):
            if not schema and len(value) == 2 and self._names_secret(value[0]):
                return [value[0], REDACTED]
            return [self._walk(item, text, schema, depth + 1) for item in value]
        labelled = "value" in value and self._names_secret(value.get("name", value.get("key")))
        copy = {}
        for key, item in value.items():
            hidden = self.is_secret(key) or (labelled and key == "value")
            if hidden and item is not None and not (schema and isinstance(item, dict)):
                copy[self.by_rules(key)] = REDACTED
            else:
                copy[self.by_rules(key)] = self._walk(item, text, schema, depth + 1)
        return copy

    def _names_secret(self, label: object) -> bool:
        """Whether this is the name in a pair such as `["Authorization", ...]`."""
        return (
            isinstance(label, str)
            and len(label) <= 64
            and label.replace("-", "_").isidentifier()
            and self.is_secret(label)
        )
