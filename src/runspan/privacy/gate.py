"""The gate itself: a policy's switches, in front of the rules for each kind of value."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from runspan.events import Content
from runspan.events.kinds import Kind
from runspan.events.payload import Switch
from runspan.faults import Reporter
from runspan.privacy.copying import well_formed
from runspan.privacy.history import History
from runspan.privacy.messages import MessageGate
from runspan.privacy.plain import Plain
from runspan.privacy.policy import Privacy, capture_mode, captures_tools
from runspan.privacy.tool_parts import Calls
from runspan.privacy.tools import NO_RULE, Rule, ToolGate
from runspan.privacy.values import Values

_NO_CALLS: Calls = {}
_ROLES = {"input": "user", "output": "assistant"}


def hash_session(session: str) -> str:
    return hashlib.sha256(well_formed(session).encode()).hexdigest()


class Gate:
    def __init__(self, privacy: Privacy, report: Reporter, content_default: bool = False) -> None:
        self.privacy = privacy
        self.mode = capture_mode(privacy, content_default)
        self.content = self.mode != "NO_CONTENT"
        self.values = Values(privacy, report)
        self.plain = Plain(self.values)
        self.tools = ToolGate(
            self.values,
            self.plain,
            enabled=captures_tools(privacy),
            failures=bool(privacy.failed_tool_content),
            conversations=self.content,
        )
        self._messages = MessageGate(self.values, self.tools, self.plain, privacy)
        self._closed: Gate | None = None

    def closed(self) -> Gate:
        """The gate for a scope that must record no content, whatever the switches say."""
        if self._closed is None:
            nothing = replace(
                self.privacy, content=False, tool_content=False, failed_tool_content=False
            )
            self._closed = Gate(nothing, self.values.report)
        return self._closed

    def allows(self, switch: Switch) -> bool:
        return self.content if switch == "content" else self.tools.enabled

    def admit(
        self,
        value: Any,
        field: str,
        scope: Kind | None = None,
        calls: Calls = _NO_CALLS,
        history: History | None = None,
    ) -> Content | None:
        """What may leave of a value that needs the `content` switch.

        `field` and the kind of `scope` give its shape. A replayed `Content` passes again, so
        that the stricter of the two policies holds.
        """
        if not self.content or value is None:
            return None
        if type(value) is Content:
            if value.text is None:
                return value
            again = self.admit(value.value, field, scope, calls) or value
            omitted = (value.omitted_messages or 0) + (again.omitted_messages or 0) or None
            return replace(
                again, omitted_messages=omitted, repeated_messages=value.repeated_messages
            )
        try:
            if field in _ROLES and scope is not None and scope.content == "messages":
                role, strict = _ROLES[field], not scope.model_call
                return self._messages.messages(value, role, calls, history, strict=strict)
            if field == "system":
                return self._messages.instructions(value)
            if field == "tools":
                return self._messages.definitions(value, history)
            return self._messages.value(value, calls)
        except Exception as error:
            self.values.report.crashed("reading content", error)
            return Content(withheld="unserialisable")

    def admit_error(self, text: Any, rules: Sequence[Rule]) -> Content:
        """An error may quote a tool's arguments, so the rules of failed calls hold for it."""
        content = text if type(text) is Content else self.values.copy(text, "an error")
        for rule in rules or (NO_RULE,):
            if type(content) is Content and content.text is not None:
                content = content.value
            content = self.tools.result(content, rule)
        return content

    def admit_tool_text(self, value: Any, tool: str | None) -> Content | None:
        """What may leave of a value that needs the `tool_content` switch, outside a tool's end."""
        if not self.tools.enabled or value is None:
            return None
        rule = self.tools.rules.get(tool, NO_RULE)
        return self.tools.result(self.tools.hold(value, tool), rule)
