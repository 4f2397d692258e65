"""The gate, through which all content passes before it is put in an event."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from runspan._core.events import Content
from runspan._core.events.kinds import Kind
from runspan._core.events.payload import Switch
from runspan._core.faults import Reporter
from runspan._core.privacy import quotes
from runspan._core.privacy.history import History
from runspan._core.privacy.messages import MessageGate
from runspan._core.privacy.metadata import MAX_CHARS, MetadataSanitizer
from runspan._core.privacy.policy import Privacy, capture_mode, captures_tools, without_content
from runspan._core.privacy.quotes import ToolCall
from runspan._core.privacy.tool_parts import Calls
from runspan._core.privacy.tools import NO_RULE, ToolGate
from runspan._core.privacy.values import ValueGate
from runspan._core.texts import as_text, well_formed

HASH = re.compile(r"[0-9a-f]{64}")
_NO_CALLS: Calls = {}
_ROLES = {"input": "user", "output": "assistant"}


def hash_session(session: str) -> str:
    return hashlib.sha256(well_formed(session).encode()).hexdigest()


def as_hash(identity: str) -> str:
    """The hash of an id that may be raw, or may be that hash already."""
    return identity if HASH.fullmatch(identity) else hash_session(identity)


class Gate:
    """Applies one privacy policy: checks its switches, then copies, redacts and limits values.

    The work is shared out by the kind of value. `tools` has tools' values, `metadata` has names and
    attributes, and `values` has the steps that all of them use.
    """

    def __init__(self, privacy: Privacy, report: Reporter, content_default: bool = False) -> None:
        self.privacy = privacy
        self.mode = capture_mode(privacy, content_default)
        self.content = self.mode != "NO_CONTENT"
        self.values = ValueGate(privacy, report)
        self.metadata = MetadataSanitizer(self.values)
        self.tools = ToolGate(
            self.values,
            self.metadata,
            enabled=captures_tools(privacy),
            failures=bool(privacy.failed_tool_content),
            conversations=self.content,
        )
        self._messages = MessageGate(self.values, self.tools, self.metadata, privacy)
        self._closed: Gate | None = None
        # The policy with its switches as the environment and the profile have settled them.
        self.policy = dataclasses.replace(
            privacy, content=self.content, tool_content=self.tools.enabled
        )
        self.allows_any = self.content or self.tools.keeps_values
        self.allows_both = self.content and self.tools.enabled

    def closed(self) -> Gate:
        """The gate for a scope that must record no content, whatever the switches say."""
        if self._closed is None:
            self._closed = Gate(without_content(self.privacy), self.values.report)
        return self._closed

    def identity(self, name: str) -> str:
        """A user's id as it may leave: the id itself, or its hash if it is sensitive or long.

        A hash keeps a key or an address private, and still tells two users apart.
        """
        if HASH.fullmatch(name):
            return name
        try:
            is_clean = (
                len(name) <= MAX_CHARS and self.values.redactor.text(well_formed(name)) == name
            )
        except Exception as error:
            self.values.withheld(error)
            is_clean = False
        return well_formed(name) if is_clean else hash_session(name)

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
                again,
                omitted_chars=value.omitted_chars or again.omitted_chars,
                omitted_messages=omitted,
                repeated_messages=value.repeated_messages,
            )
        try:
            if field in _ROLES and scope is not None and scope.content == "messages":
                role, strict = _ROLES[field], not scope.model_call
                return self._messages.messages(value, role, calls, history, strict=strict)
            if field == "system":
                return self._messages.instructions(value)
            if field == "tools":
                return self._messages.definitions(value)
            return self._messages.value(value, calls)
        except Exception as error:
            self.values.report.crashed("reading content", error)
            return Content(withheld="unserialisable")

    def admit_error(
        self, error: Any, calls: Sequence[ToolCall], inside: ToolCall | None
    ) -> Content:
        """What may leave of an error's text, which may quote the values of these tool calls.

        `inside` is the one in which the error arose, and which may not have failed yet.
        """
        if type(error) is Content:
            if error.text is None:
                return error
            error = error.value
        data, tools = self.values.copy(error, "an error"), self.tools
        if calls and type(data) is not Content:
            failed = {call: call.failed or call is inside for call in calls}
            hidden = [
                (call.hidden(self.values.redactor, shown=tools.shows(has_failed)), has_failed)
                for call, has_failed in failed.items()
            ]
            data = quotes.without_quotes(as_text(data), hidden)
        content = data
        for rule in quotes.rules_of(calls, inside) or (NO_RULE,):
            if type(content) is Content and content.text is not None:
                content = content.value
            content = self.values.redact(content, rule.redactor)
        return content  # type: ignore[no-any-return]

    def admit_tool_text(self, value: Any, tool: str | None) -> Content | None:
        """What may leave of a value that needs the `tool_content` switch, outside a tool's end."""
        if not self.tools.enabled or value is None:
            return None
        return self.tools.admit(value, tool)
