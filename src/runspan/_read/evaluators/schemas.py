"""The conventions' shapes for content, as types that msgspec checks."""

from __future__ import annotations

from typing import Any, TypedDict

import msgspec

from runspan._core.conventions import names as n


class _Part(TypedDict):
    """What every part of a message has."""

    type: str


class _Message(TypedDict):
    """A message."""

    role: str
    parts: list[dict[str, Any]]


class _Definition(TypedDict):
    """A tool's definition."""

    type: str
    name: str


SCHEMAS: dict[str, Any] = {
    n.GEN_AI_INPUT_MESSAGES: list[_Message],
    n.GEN_AI_OUTPUT_MESSAGES: list[_Message],
    n.GEN_AI_SYSTEM_INSTRUCTIONS: list[dict[str, Any]],
    n.GEN_AI_TOOL_DEFINITIONS: list[_Definition],
    n.GEN_AI_TOOL_CALL_ARGUMENTS: dict[str, Any],
    n.GEN_AI_TOOL_CALL_RESULT: dict[str, Any],
}

# What a part of each known type must have. The conventions allow any other type.
_PARTS = {
    kind: msgspec.defstruct(kind, [field])
    for kind, field in {
        "text": ("content", str),
        "reasoning": ("content", str),
        "tool_call": ("name", str),
        "tool_call_response": ("response", Any),
        "server_tool_call": ("server_tool_call", _Part),
        "server_tool_call_response": ("server_tool_call_response", _Part),
        "uri": ("uri", str),
        "file": ("file_id", str),
        "blob": ("modality", str),
    }.items()
}


def parsed(value: Any) -> Any:
    """Content as data, whether it is structured or JSON. Raises `ValueError` if it is neither."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except RecursionError:
        raise ValueError("nested too deeply") from None


def fault_in(key: str, value: Any) -> str | None:
    """What keeps the attribute's value from its schema. It quotes no content."""
    try:
        found = msgspec.convert(parsed(value), SCHEMAS[key])
        parts = found if key == n.GEN_AI_SYSTEM_INSTRUCTIONS else []
        if SCHEMAS[key] == list[_Message]:
            parts = [part for message in found for part in message["parts"]]
        for part in parts:
            msgspec.convert(part, _PARTS.get(msgspec.convert(part, _Part)["type"], _Part))
    except msgspec.ValidationError as error:
        return str(error)
    except ValueError:
        return "it is not JSON, or it was cut"
    return None
