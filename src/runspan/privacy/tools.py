"""The rules for tool arguments and results, wherever they appear."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from runspan.events import Content
from runspan.privacy.copying import parse_json, type_of
from runspan.privacy.plain import MAX_ITEMS, Plain
from runspan.privacy.redaction import REDACTED, Redactor
from runspan.privacy.values import Values

Redact = Iterable[str] | Callable[[str], str]
MAX_TOOLS = 4096


class Rule(msgspec.Struct, frozen=True):
    """What applies to one tool, or to one call of it."""

    redactor: Redactor | None = None
    code_runner: bool = False
    withheld: str | None = None


NO_RULE = Rule()
_BARE = {name: Content(name) for name in ("string", "null", "boolean", "number", "array", "object")}


class ToolGate:
    """A tool's values are held as copies while it runs, and sealed if it succeeds."""

    def __init__(self, enabled: bool, values: Values, plain: Plain) -> None:
        self.enabled = enabled
        self.rules: dict[str | None, Rule] = {}
        self.strict = False  # whether any tool has a redact policy
        self.code_runners = 0
        self._declared: dict[str | None, tuple[frozenset[str], Any]] = {}
        self._values = values
        self._plain = plain

    def declare(self, name: str | None, redact: Redact | None, code_runner: bool) -> None:
        """Adds to a tool's rule. Rules go by name, so that they also hold inside messages."""
        rule = self.rules.get(name, NO_RULE)
        if rule is NO_RULE and not (redact or code_runner) and len(self.rules) >= MAX_TOOLS:
            return
        if redact:
            self.strict = True
            try:
                rule = replace(rule, redactor=self._with(rule.redactor, name, redact))
            except Exception:
                self._values.report("redact= of tool %r is not key names or a function", name)
                rule = replace(rule, withheld="redactor_failed")
        if code_runner and not rule.code_runner:
            rule = replace(rule, code_runner=True)
            self.code_runners += 1
        self.rules[name] = rule

    def _with(self, redactor: Redactor | None, name: str | None, redact: Redact) -> Redactor | None:
        """Key names add up over a tool's declarations, and its latest function is used."""
        keys = () if callable(redact) else (redact,) if isinstance(redact, str) else tuple(redact)
        known, function = self._declared.get(name, (frozenset(), None))
        policy = known.union(keys), redact if callable(redact) else function
        if policy == (known, function):
            return redactor
        extended = self._values.redactor.extended(policy[0], filter(None, policy[1:]))
        self._declared[name] = policy
        return extended

    def hold(self, value: Any, tool: str | None, keys: bool = True) -> Any:
        """A copy of the value or, with tool content off, its type and key names."""
        if isinstance(value, Content):
            if value.text is None:
                return value
            value = value.value
        if not self.enabled:
            return self.outline(value) if keys else _BARE[type_of(value)]
        data = self._values.copy(value, f"tool {tool!r}")
        if isinstance(data, Content):
            return replace(self.outline(value), **_stated(data)) if keys else data
        if isinstance(data, str) and isinstance(parsed := parse_json(data), dict):
            return self._values.copy(parsed, f"tool {tool!r}")
        return data

    def outline(self, value: Any) -> Content:
        if isinstance(value, Content):
            return Content(value.type, keys=value.keys, omitted_keys=value.omitted_keys)
        if not issubclass(type(value), dict):
            return _BARE[type_of(value)]
        names = [self._plain.name(k) for k in islice(dict.keys(value), MAX_ITEMS) if type(k) is str]
        return Content("object", None, tuple(names), omitted_keys=len(value) - len(names) or None)

    def arguments(self, held: Any, rule: Rule) -> Content:
        if rule.code_runner and self.enabled:
            return replace(self.outline(held), withheld="code_runner")
        sealed = self.result(held, rule)
        return sealed if sealed is held else replace(self.outline(held), **_stated(sealed))

    def result(self, held: Any, rule: Rule) -> Content:
        if rule.withheld:
            return Content(withheld=rule.withheld)
        return self._values.seal(held, rule.redactor)

    def rewritten(self, requested: Any, executed: Any, rule: Rule) -> tuple[Any, Rule]:
        """The arguments with what a rule changed masked, and a rule that hides its echoes."""
        if not self.enabled or requested == executed:
            return requested, rule
        if not (isinstance(requested, dict) and isinstance(executed, dict)):
            return requested, replace(rule, withheld="rewritten")
        changes: list[tuple[str, Any]] = []
        masked = _masked(requested, executed, changes)
        texts = sorted({t for _, value in changes for t in _texts(value)}, key=len, reverse=True)

        def hide(text: str) -> str:
            for echo in texts:
                text = text.replace(echo, REDACTED)
            return text

        redactor = (rule.redactor or self._values.redactor).extended(dict(changes), [hide])
        return masked, replace(rule, redactor=redactor)


def _stated(content: Content) -> dict[str, Any]:
    return {k: v for k, v in msgspec.structs.asdict(content).items() if v is not None}


def _masked(old: dict[str, Any], new: dict[str, Any], changes: list[tuple[str, Any]]) -> Any:
    masked = {}
    for key in old | new:
        before, after = old.get(key, ...), new.get(key, ...)
        if isinstance(before, dict) and isinstance(after, dict):
            masked[key] = _masked(before, after, changes)
        elif before == after:
            masked[key] = before
        else:
            masked[key] = REDACTED
            changes.append((key, [before, after]))
    return masked


def _texts(value: Any) -> Iterator[str]:
    """The strings in a value that are long enough to be recognised elsewhere."""
    if isinstance(value, str) and len(value) >= 4:
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
