"""Redacts the tool calls and results inside messages and other content, each by its own rule."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from runspan._core.events import Content
from runspan._core.privacy.metadata import MetadataSanitizer
from runspan._core.privacy.tools import NO_RULE, Rule, ToolGate
from runspan._core.texts import encode, parse_json
from runspan._core.wire import parts, shapes
from runspan._core.wire.parts import TOOL_FIELDS, Part

Calls = Mapping[str, Rule]
AppliedRule = tuple[
    str | None, str | None, Rule
]  # a tool's name, a call's id, and the rule applied

WITHHELD = "[withheld]"  # The conventions require a response, and null would be a claim.

_CALL_LISTS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
_PIECES = ("input_json_delta", "response.function_call_", "response.custom_tool_", "response.mcp_")


class ToolParts:
    """Redacts the tool calls and results inside one value.

    `calls` maps a call's id to its rule. `around` has the value's messages, which are searched for
    a result's tool name. `applied_rules` collects each rule that was used, for the cache.
    """

    def __init__(
        self,
        tools: ToolGate,
        metadata: MetadataSanitizer,
        calls: Calls,
        around: Sequence[Any] = (),
    ) -> None:
        self.applied_rules: list[AppliedRule] = []
        self._tools, self._metadata, self._calls = tools, metadata, calls
        self._unread = reversed(around)
        self._names: dict[str | None, str | None] = {}

    def gated(self, part: Part) -> Part:
        """A tool call or result in the conventions' shape, with its value only if allowed."""
        kind, field = part["type"], TOOL_FIELDS[part["type"]]
        is_call = not kind.endswith("response")
        gated: Part = {"type": kind}
        if part["id"] is not None:
            gated["id"] = self._metadata.identifier(part["id"])
        name = part["name"] and self._metadata.name(part["name"])
        if is_call:
            gated["name"] = name or "unknown"
        content = self._content(part, name, is_call=is_call)
        value = content.value if content else None
        if kind.startswith("server"):
            more = value if isinstance(value, dict) else {"content": value} if value else {}
            gated[field] = {**more, "type": name or "unknown"}
        elif content is not None and content.text is not None:
            gated[field] = value
        elif not is_call:
            is_absent = part["value"] is None and (content is None or "was_gated" in part)
            gated[field] = None if is_absent else WITHHELD
        if content is not None and content.withheld:
            gated["withheld"] = content.withheld
        elif content is not None and content.text is None:
            gated["omitted_chars"] = content.omitted_chars
        return gated

    def _content(self, part: Part, name: str | None, *, is_call: bool) -> Content | None:
        """The part's redacted value, or None if it has none or the switch is off."""
        tools = self._tools
        if not tools.enabled:
            return None
        if part["withheld"] or part["omitted_chars"] is not None:
            withheld = part["withheld"] and self._metadata.name(part["withheld"])
            return Content(withheld=withheld, omitted_chars=part["omitted_chars"])
        value = part["value"]
        if value is None or (type(value) is str and value == WITHHELD):
            return None
        rule = self._rule(name, part["id"])
        self.applied_rules.append((name, part["id"], rule))
        held = tools.hold(value, name)
        return tools.arguments(held, rule) if is_call else tools.result(held, rule)

    def still_hold(self, applied_rules: Sequence[AppliedRule]) -> bool:
        """Whether the rules that a cached message was redacted under are still in force.

        A call may have failed, or its tool may have gained a rule, since it was last gated.
        """
        for name, call_id, rule in applied_rules:  # noqa: SIM110
            if self._rule(name, call_id) != rule:
                return False
        return True

    def _rule(self, name: str | None, call_id: str | None) -> Rule:
        """The rule for a call, by its id or else by its tool's name.

        A result seldom names its tool, so the name then comes from the call with the same id.
        """
        if (own := self._calls.get(call_id or "")) is not None:
            return own
        if name is None and self._tools.strict:
            while call_id not in self._names and (raw := next(self._unread, ...)) is not ...:
                self._note_names((shapes.read_message(raw) or {}).get("parts", ()))
            name = self._names.get(call_id)
        return self._tools.rules.get(name, NO_RULE)

    def _note_names(self, found: Sequence[Part]) -> None:
        self._names |= {part["id"]: part["name"] for part in found if part["type"] == "tool_call"}

    def within(self, data: Any) -> Any:
        """Redacts the tool calls and results in plain data, and leaves the rest as it is."""
        if isinstance(data, str):
            parsed = parse_json(data)
            return data if parsed is None or (new := self.within(parsed)) == parsed else encode(new)
        if isinstance(data, list):
            return [each for item in data for each in self._item(item)]
        return next(self._item(data)) if isinstance(data, dict) else data

    def _item(self, data: Any) -> Iterator[Any]:
        """Yields what replaces one item. A hosted tool's item becomes a call and a result."""
        if not isinstance(data, dict):
            yield self.within(data)
            return
        if str(data.get("type")).startswith(_PIECES):
            yield {"type": data["type"]}
            return
        answers = data.get("role") in shapes.TOOL_ROLES or "tool_call_id" in data
        if answers and (message := shapes.read_message(data)):
            yield {**message, "parts": list(self._gated_parts(message["parts"]))}
            return
        found = None if "role" in data else parts.read_part(data, strict=True)
        if found and found[0]["type"] in TOOL_FIELDS:
            yield from self._gated_parts(found)
        else:
            yield {key: self._field(key, value) for key, value in data.items()}

    def _field(self, key: str, value: Any) -> Any:
        """Redacts one field of a mapping, which may be a list of tool calls."""
        listed = [value] if key == "function_call" else value if key in _CALL_LISTS else None
        if not (isinstance(listed, list) and all(isinstance(item, dict) for item in listed)):
            return self.within(value)
        gated = list(self._gated_parts([parts.call(item) for item in listed]))
        return gated if listed is value else gated[0]

    def _gated_parts(self, found: Sequence[Part]) -> Iterator[Part]:
        self._note_names(found)
        return (self.gated(part) if part["type"] in TOOL_FIELDS else part for part in found)
