"""Writes content that has passed the gate to the attributes that each kind of span has for it."""

from __future__ import annotations

import re
from typing import Any

from opentelemetry.version import __version__ as api_version

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.profiles import Dialect
from runspan._core.events import Content, Result, Started
from runspan._core.events.kinds import Kind
from runspan._core.privacy.policy import sdk_length_limit
from runspan._core.texts import encode

# OpenTelemetry before 1.45 drops an attribute whose value is a mapping.
TAKES_STRUCTURE = tuple(map(int, api_version.split(".")[:2])) >= (1, 45)

# The key under which a tool's value is written if it is no object.
WRAPPERS = {"arguments": "input", "result": "result"}

_SETUP = {"system": n.GEN_AI_SYSTEM_INSTRUCTIONS, "tools": n.GEN_AI_TOOL_DEFINITIONS}
_MESSAGES = {"input": n.GEN_AI_INPUT_MESSAGES, "output": n.GEN_AI_OUTPUT_MESSAGES, **_SETUP}
_SEARCH = {"input": n.GEN_AI_RETRIEVAL_QUERY_TEXT, "output": n.GEN_AI_RETRIEVAL_DOCUMENTS}
_KEYS = {"messages": _MESSAGES, "search": _SEARCH, "values": _SETUP}
_TURN = {"input": ("user", n.GEN_AI_TASK_INPUT), "output": ("assistant", n.GEN_AI_TASK_OUTPUT)}
_TOO_WIDE_FOR_OTLP = re.compile(r"\d{19}")


class ContentWriter:
    """Adds content to a span's attributes, in the form that one dialect wants."""

    def __init__(self, dialect: Dialect, *, older_names: bool, structured: bool) -> None:
        self._dialect = dialect
        self._structured = structured and TAKES_STRUCTURE
        self._older_names = older_names
        self._longest = sdk_length_limit()

    def tool_outline(
        self, arguments: Content | None, result: Content | None, into: Attributes
    ) -> None:
        """Adds the types of a tool's values and its arguments' names, which are not content."""
        if arguments is not None:
            if arguments.keys is not None:
                into["runspan.tool.arguments.keys"] = arguments.keys
            if arguments.omitted_keys:
                into["runspan.tool.arguments.omitted_keys"] = arguments.omitted_keys
            if arguments.type not in ("object", None):
                into["runspan.tool.arguments.type"] = arguments.type
        if result is not None and result.type:
            into["runspan.tool.result.type"] = result.type

    def tool(self, arguments: Content | None, result: Content | None, into: Attributes) -> None:
        """Adds a tool's values, or the reasons that they are missing."""
        if arguments is not None:
            self._tool_value("arguments", n.GEN_AI_TOOL_CALL_ARGUMENTS, arguments, into)
        if result is not None:
            self._tool_value("result", n.GEN_AI_TOOL_CALL_RESULT, result, into)

    def _tool_value(self, field: str, key: str, content: Content, into: Attributes) -> None:
        if content.text is None:
            _add_omissions(f"tool.{field}", content, into)
        elif content.type == "object":
            into[key] = self._value(content)
        elif field == "result" and self._dialect.bare_results:
            into[key] = content.text
        else:  # The conventions' schema wants an object.
            value = encode(content.text) if content.type == "string" else content.text
            wrapped = f'{{"{WRAPPERS[field]}":{value}}}'
            if len(wrapped) > self._longest:
                into[f"runspan.tool.{field}.omitted_chars"] = len(content.text)
            else:
                into[key] = self._value(Content("object", wrapped))

    def scope(self, kind: Kind, started: Started, result: Result, into: Attributes) -> None:
        """Adds a scope's input, output, instructions and tool definitions to `into`."""
        keys = _KEYS[kind.content]
        contents = (
            ("input", result.input or started.input),
            ("output", result.output),
            ("system", result.system or started.system),
            ("tools", result.tools or started.tools),
        )
        for field, content in contents:
            if content is None:
                continue
            _add_omissions(field, content, into)
            if content.text is None:
                continue
            if field not in keys:
                into[f"runspan.{field}.content"] = content.text
                into[f"runspan.{field}.type"] = content.type
            elif keys[field] == n.GEN_AI_RETRIEVAL_QUERY_TEXT:
                into[keys[field]] = content.text
            elif kind.agent and self._dialect.plain_turns and field in _TURN:
                role, plain_key = _TURN[field]
                if said := last_said(content.value, role):
                    message = {"role": role, "parts": [{"type": "text", "content": said}]}
                    into[keys[field]], into[plain_key] = encode([message]), said
            elif self._older_names and keys[field] == n.GEN_AI_OUTPUT_MESSAGES:
                reason = {"finish_reason": (result.finish_reason or ("unknown",))[0]}
                messages = encode([message | reason for message in content.value])
                into[keys[field]] = self._value(Content("array", messages))
            else:
                into[keys[field]] = self._value(content)

    def _value(self, content: Content) -> Any:
        """The attribute's value: structured data if the profile wants it, or else JSON text."""
        if self._structured and not _TOO_WIDE_FOR_OTLP.search(content.text or ""):
            return content.value
        return content.text


def _add_omissions(field: str, content: Content, into: Attributes) -> None:
    """Adds the attributes that say what was left out of a field, and why."""
    if content.omitted_chars:
        into[f"runspan.{field}.omitted_chars"] = content.omitted_chars
    if content.withheld:
        into[f"runspan.{field}.withheld"] = content.withheld
    if content.omitted_messages:
        into[f"runspan.{field}.omitted_messages"] = content.omitted_messages
    if content.repeated_messages:
        into[f"runspan.{field}.repeated_messages"] = content.repeated_messages


def is_message(value: Any) -> bool:
    """Whether `value` has the role and the parts of a message in the conventions' shape."""
    return isinstance(value, dict) and "role" in value and isinstance(value.get("parts"), list)


def last_said(messages: list[Any], role: str) -> str | None:
    """The text of the last message from `role` that has any text."""
    for message in reversed(messages):
        texts = [part["content"] for part in message["parts"] if part["type"] == "text"]
        if texts and message["role"] == role:
            return "\n".join(texts)
    return None
