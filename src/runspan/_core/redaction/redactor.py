"""Removes secrets from plain data: by key at any depth, and by shape in any text."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import Any

from runspan._core import media
from runspan._core.copying import MAX_DEPTH
from runspan._core.redaction import (
    assignments,
    manifests,
    names,
    numbered_lines,
    personal,
    printed_records,
    printed_tables,
    secrets,
    structures,
)
from runspan._core.redaction.names import Secrecy
from runspan._core.redaction.scanning import (
    Scanner,
    ScanRule,
    keeping_groups,
    keeping_nothing,
)
from runspan._core.redaction.structures import REDACTED as REDACTED
from runspan._core.texts import encode, parse_json

# Agents resend their history on every turn, so texts found clean are remembered. Only their
# hashes are kept, which is safe where a hash has 64 bits.
_REMEMBERED = 2048 if sys.hash_info.width >= 64 else 0
_NOT_PLAIN = (r"\x00\s*[{\[]", ";base64,", *media.IN_TEXT)
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_SCHEMA_VALUES = ("default", "const", "enum", "example", "examples")
_SCHEMA_WORDS = frozenset(
    (
        "type title description format pattern minLength maxLength nullable items properties "
        "required writeOnly anyOf"
    ).split()
).union(_SCHEMA_VALUES)


def _normalised(key: str) -> str:
    """The key in lower case with no separators, so that `api-key` equals `apiKey`."""
    return "".join(names.words(key)) or key


def _secrecy(keys: frozenset[str], name: str) -> Secrecy:
    """How secret a name is. `keys` are the user's own secret names, normalised."""
    if keys and not keys.isdisjoint(map(_normalised, (name, name.rpartition(".")[2]))):
        return "sure"
    return names.secrecy(name[-128:])


@lru_cache(maxsize=64)
def _scanner(keys: frozenset[str], patterns: tuple[str, ...], pii: bool) -> Scanner:
    """The scanner for the built-in rules and the user's `keys` and `patterns`."""
    added = ("[_ -]?".join(words) for key in keys if (words := names.words(key)))
    stems = "|".join((*added, names.STEMS))
    classify = partial(_secrecy, frozenset(map(_normalised, keys)))
    by_name = assignments.Assignments(f"(?i){stems}", classify)
    rules: list[ScanRule] = [
        *map(keeping_groups, secrets.CREDENTIAL_PATTERNS + secrets.CONTEXT_PATTERNS),
        (secrets.OAUTH_PARAMETER, secrets.without_oauth_values),
        (secrets.USER_OPTION, secrets.without_users_passwords),
        (manifests.TRIGGER, manifests.scrub),
        (printed_tables.trigger(stems), partial(printed_tables.scrub, classify=classify)),
        (assignments.trigger(stems), by_name.scrub),
        (printed_records.trigger(stems), partial(printed_records.scrub, classify=classify)),
    ]
    rules += [numbered_lines.rule(stems, Scanner(rules).scrub), *map(keeping_nothing, patterns)]
    if pii:
        rules.append(
            (personal.TRIGGER, lambda d: personal.scrub(d.decode(errors="replace")).encode())
        )
    return Scanner(rules)


def without_credentials(text: str) -> str:
    """Removes only credentials with a known format. Returns `text` itself if none."""
    return _credential_scanner().scrub(text)


@cache
def _credential_scanner() -> Scanner:
    return Scanner(map(keeping_groups, secrets.CREDENTIAL_PATTERNS))


class Redactor:
    """Removes secrets by the built-in rules, and by the user's `keys` and `patterns`.

    The user's `functions` then get each text. `pii` also removes personal data.
    """

    def __init__(
        self,
        keys: Iterable[str] = (),
        patterns: Iterable[str] = (),
        functions: Iterable[Callable[[str], str]] = (),
        *,
        pii: bool = False,
    ) -> None:
        self._keys, self._patterns, self._pii = frozenset(keys), tuple(patterns), pii
        self._functions = tuple(functions)
        self.has_functions = bool(self._functions)
        self._scrub = _scanner(self._keys, self._patterns, pii).scrub
        self._own_keys = frozenset(map(_normalised, self._keys))
        self._clean: set[int] = set()
        self._secrecies: dict[str, Secrecy] = {}

    def extended(self, keys: Iterable[str], functions: Iterable[Callable[[str], str]]) -> Redactor:
        """A redactor like this one, with more secret keys and more functions."""
        functions = (*functions, *self._functions)
        return Redactor(self._keys.union(keys), self._patterns, functions, pii=self._pii)

    def data(self, value: Any, *, schema: bool = False, functions: bool = True) -> Any:
        """A redacted copy of plain data.

        In a `schema`, the value under a secret's name describes a field, and is kept. With
        `functions=False`, the user's functions are not called.
        """
        return self._walk(value, self.text if functions else self.by_rules, schema, 0)

    def text(self, text: str) -> str:
        """Redacts a text by the rules, and then by the user's functions, which may raise."""
        text = self.by_rules(text)
        for function in self._functions:
            text = function(text)
            if not isinstance(text, str):
                raise TypeError("a redactor must return a string")
        return text

    def are_plain(self, texts: Iterable[str]) -> bool:
        """Whether one scan proves that no text has a secret, JSON or a data URI.

        False only means that the texts must be redacted one by one.
        """
        if self._patterns or self._functions:  # These may depend on where a text starts or ends.
            return False
        return not _scanner(self._keys, _NOT_PLAIN, self._pii).finds("\0" + "\0".join(texts))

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
            if self._has_shadowed_secret(text, parsed):
                return encode(parsed)
        else:
            result = self._scrub(text)
        if result is text and _REMEMBERED:
            if len(self._clean) >= _REMEMBERED:
                self._clean.clear()
            self._clean.add(hash(text))
        return result

    def _has_shadowed_secret(self, text: str, parsed: Any) -> bool:
        """Whether the JSON text has a secret under a key that parsing dropped.

        Of two equal keys, parsing keeps only the second.
        """
        return text.count(":") != encode(parsed).count(":") and self._scrub(text) is not text

    def _secrecy(self, key: str) -> Secrecy:
        if key in self._secrecies:
            return self._secrecies[key]
        secrecy = _secrecy(self._own_keys, key)
        if len(self._secrecies) < 1024 and len(key) <= 64:
            self._secrecies[key] = secrecy
        return secrecy

    def hides(self, key: str, value: Any) -> bool:
        """Whether the value is a secret because of its key."""
        secrecy = self._secrecy(key)
        if secrecy is None or value is None:
            return False
        if self._own_keys and _normalised(key) in self._own_keys:
            return True
        if secrecy == "maybe":
            items = value if isinstance(value, list) else [value]
            return any(isinstance(item, str) and names.looks_random(item) for item in items)
        return not (isinstance(value, bool) or structures.only_refers(value))

    def _walk(self, value: Any, text: Callable[[str], str], schema: bool, depth: int) -> Any:
        """A redacted copy of `value`, in which `text` has redacted each string and key."""
        kind = type(value)
        if kind is str:
            return text(value)
        if kind is not dict and kind is not list:
            return REDACTED if self._pii and kind is int and personal.is_card(str(value)) else value
        if depth > MAX_DEPTH:
            return REDACTED
        if kind is list:
            items = value if schema else self._without_secret_items(value)
            return [self._walk(item, text, schema, depth + 1) for item in items]
        has_structure = not structures.STRUCTURE_KEYS.isdisjoint(value)
        if has_structure and not schema:
            value = structures.in_mapping(value, self._secrecy)
        copy: dict[str, Any] = {}
        for key, item in value.items():
            if self.hides(structures.label_of(value, key) if has_structure else key, item):
                item = _replacement(key, item, value, schema)
            if item is not REDACTED:
                item = self._walk(item, text, schema, depth + 1)
            name = text(key)
            copy[name if name not in copy else f"{name} ({len(copy) + 1})"] = item
        return copy

    def _without_secret_items(self, items: list[Any]) -> list[Any]:
        """Redacts a list that is a table, a name and its value, or a command."""
        if len(items) < 2 or type(items[0]) is not str:
            return structures.in_list(items, self._secrecy)
        name, value = items[0], items[1]
        if len(items) == 2 and re.fullmatch(r"[\w-]{1,64}", name) and self.hides(name, value):
            is_word = isinstance(value, str) and value.replace("_", "").isalpha()
            if not is_word or name.startswith("-"):
                return [name, REDACTED]
        if not all(type(item) is str for item in items):
            return items
        if not any(item.startswith("-") for item in items):
            return items
        words = self._scrub(" ".join(item.replace(" ", "\ue000") for item in items)).split(" ")
        return (
            [word.replace("\ue000", " ") for word in words] if len(words) == len(items) else items
        )


def _replacement(key: str, item: Any, siblings: dict[str, Any], schema: bool) -> Any:
    """What replaces a value under a secret's name. A schema or a log probability is kept."""
    if key == "token" and "logprob" in siblings:
        return item
    if not isinstance(item, dict):
        return REDACTED
    if schema or (item.get("type") in _SCHEMA_TYPES and _SCHEMA_WORDS.issuperset(item)):
        return {k: REDACTED if k in _SCHEMA_VALUES and v else v for k, v in item.items()}
    return REDACTED
