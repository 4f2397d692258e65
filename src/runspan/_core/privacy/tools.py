"""The rules for tool arguments and results, wherever they appear."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from runspan._core.copying import type_of
from runspan._core.events import Content
from runspan._core.faults import raise_if_signalled
from runspan._core.privacy.metadata import MAX_ITEMS, MetadataSanitizer
from runspan._core.privacy.values import ValueGate
from runspan._core.redaction.redactor import REDACTED, Redactor
from runspan._core.texts import encode, parse_json, texts_in

Redact = Iterable[str] | Callable[[str], str]
MAX_TOOLS = 4096
_SHORTEST_RECOGNISABLE = 4  # A shorter text would also match by chance.


class Rule(msgspec.Struct, frozen=True):
    """How to treat the values of one tool, or of one call of it.

    `redactor` replaces the policy's. The arguments of a `code_runner` never leave. `withheld` is
    the reason that no value leaves at all.
    """

    redactor: Redactor | None = None
    code_runner: bool = False
    withheld: str | None = None


NO_RULE = Rule()
_BARE = {name: Content(name) for name in ("string", "null", "boolean", "number", "array", "object")}


class ToolGate:
    """Copies a tool's values while it runs, and redacts them at its end if they may leave.

    `enabled` lets out the values of every call, and `failures` those of calls that fail.
    `conversations` says whether messages inside a tool's value may leave.
    """

    def __init__(
        self,
        values: ValueGate,
        metadata: MetadataSanitizer,
        *,
        enabled: bool,
        failures: bool,
        conversations: bool,
    ) -> None:
        self.enabled, self.failures = enabled, failures
        self.rules: dict[str | None, Rule] = {}  # for a call that is known only by its tool's name
        self.strict = False  # whether any tool has a redact policy
        self.keeps_values = enabled or failures  # If not, only their outlines are held.
        self._conversations = conversations
        self._declared: dict[str | None, tuple[frozenset[str], Any]] = {}
        self._values = values
        self._metadata = metadata
        self._rule_for = lru_cache(maxsize=256)(self._new_rule)
        # The user's own redactor may answer differently the next time.
        remembered = 0 if values.redactor.has_functions else 256
        self._outline_of = lru_cache(maxsize=remembered)(self._new_outline)

    def _new_rule(self, keys: frozenset[str], function: Callable[[str], str] | None) -> Rule:
        return Rule(redactor=self._values.redactor.extended(keys, filter(None, [function])))

    def declare(self, name: str | None, redact: Redact | Rule | None, code_runner: bool) -> Rule:
        """Returns the rule for one call, from its `redact=` and `code_runner=` arguments.

        It also adds those to the rule of the tool, which covers messages that have no call id.
        """
        if type(redact) is Rule:
            return redact
        own, named = NO_RULE, self.rules.get(name, NO_RULE)
        code_runner = code_runner or named.code_runner
        if redact is not None:
            self.strict = True
            try:
                own, named = self._rules(name, redact)
            except Exception as error:
                raise_if_signalled(error)
                self._values.report("redact= of tool %r is not key names or a function", name)
                own = Rule(withheld="redactor_failed")
        if code_runner:
            own, named = replace(own, code_runner=True), replace(named, code_runner=True)
        if named is not NO_RULE or len(self.rules) < MAX_TOOLS:
            self.rules[name] = named
        return own

    def _rules(self, name: str | None, redact: Any) -> tuple[Rule, Rule]:
        """The rule for this call, and the rule for its tool.

        The tool's rule has the key names of all its calls so far, and the latest function.
        """
        function = redact if callable(redact) else None
        keys = frozenset(() if callable(redact) else [redact] if type(redact) is str else redact)
        rule_for = self._rule_for if isinstance(function, Hashable) else self._new_rule
        own = rule_for(keys, function)
        known, earlier = self._declared.get(name, (keys, None))
        known, latest = self._declared[name] = known | keys, function or earlier
        return own, own if (known, latest) == (keys, function) else self._new_rule(known, latest)

    def shows(self, failed: bool) -> bool:
        """Whether an error may quote the values of a call that has `failed`, or that has not."""
        return self.enabled or (failed and self.failures)

    def hold(self, value: Any, tool: str | None, keys: bool = True) -> Any:
        """A copy of the value or, if it can never leave, its type and key names."""
        if not self.keeps_values:
            return self.outline(value) if keys else type_only(value)
        if type(value) is Content:
            if value.text is None:
                return value
            value = value.value
        owner, conversations = f"tool {tool!r}", self._conversations
        data = self._values.copy(value, owner, conversations=conversations)
        if type(data) is Content:
            return _with_outline(data, self.outline(value)) if keys else data
        if type(data) is str and (parsed := parse_json(data)) is not None:
            copy = self._values.copy(parsed, owner, conversations=conversations)
            if isinstance(parsed, dict):
                return copy
            return encode(copy) if type(copy) is list and copy != parsed else data
        return data

    def outline(self, value: Any) -> Content:
        """The value's type and the names of its keys, which are not content."""
        if type(value) is Content:
            return Content(value.type, keys=value.keys, omitted_keys=value.omitted_keys)
        if not issubclass(type(value), dict):
            return _BARE[type_of(value)]
        keys = tuple([key for key in islice(dict.keys(value), MAX_ITEMS) if type(key) is str])
        try:
            return self._outline_of(keys, dict.__len__(value))
        except Exception as error:
            self._values.withheld(error)
            return self._outline_of((), dict.__len__(value))

    def _new_outline(self, keys: tuple[str, ...], size: int) -> Content:
        names = tuple(map(self._metadata.key, keys))
        return Content("object", keys=names, omitted_keys=size - len(names) or None)

    def arguments(self, held: Any, rule: Rule) -> Content:
        """Redacts the arguments that `hold` copied, and adds their outline."""
        if rule.code_runner:
            return replace(self.outline(held), withheld="code_runner")
        sealed = self.result(held, rule)
        return sealed if sealed is held else _with_outline(sealed, self.outline(held))

    def result(self, held: Any, rule: Rule) -> Content:
        """Redacts the result that `hold` copied."""
        if rule.withheld:
            return Content(withheld=rule.withheld)
        return self._values.redact(held, rule.redactor)

    def admit(self, value: Any, tool: str | None) -> Content:
        """Copies and redacts a value by its tool's rule. The caller has checked the switch."""
        return self.result(self.hold(value, tool), self.rules.get(tool, NO_RULE))

    def rewritten(self, requested: Any, executed: Any, rule: Rule) -> tuple[Any, Rule]:
        """Hides what was changed between the `requested` and the `executed` arguments.

        It returns the arguments with the changed values masked, and a rule that also removes those
        values wherever the result quotes them.
        """
        if not self.keeps_values or requested == executed:
            return requested, rule
        if not (isinstance(requested, dict) and isinstance(executed, dict)):
            return requested, replace(rule, withheld="rewritten")
        changes: list[tuple[str, Any]] = []
        masked = _masked(requested, executed, changes)
        changed = texts_in([value for _, value in changes])
        recognisable = {text for text in changed if len(text) >= _SHORTEST_RECOGNISABLE}
        texts = sorted(recognisable, key=len, reverse=True)

        def hide(text: str) -> str:
            for changed_text in texts:
                text = text.replace(changed_text, REDACTED)
            return text

        redactor = (rule.redactor or self._values.redactor).extended(dict(changes), [hide])
        return masked, replace(rule, redactor=redactor)


def type_only(held: Any) -> Content:
    """`Content` that states only the value's JSON type."""
    kind = type(held)
    if kind is dict or kind is str:
        return _BARE["object" if kind is dict else "string"]
    return _BARE[(held.type or "object") if kind is Content else type_of(held)]


def _with_outline(content: Content, outline: Content) -> Content:
    kind = content.type or outline.type
    return replace(content, type=kind, keys=outline.keys, omitted_keys=outline.omitted_keys)


def _masked(old: dict[str, Any], new: dict[str, Any], changes: list[tuple[str, Any]]) -> Any:
    """`old` with each value that differs in `new` masked. `changes` gets those values."""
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
