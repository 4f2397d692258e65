"""Other tracers record a value inside whatever their hook was given. This finds the value."""

from __future__ import annotations

import re
from typing import Any

from runspan._core.texts import as_data

_OF_A_CALL = frozenset({"args", "kwargs", "sanitize_inputs_outputs"})
_PRINTED_EVENT = re.compile(r"\w*Event\(\w+=")


def inside(value: Any) -> Any:
    """The value inside a tracer's wrapping, or None for LlamaIndex's internal state and events."""
    if type(value) is not dict:
        return None if type(value) is str and _PRINTED_EVENT.match(value) else value
    if type(state := value.get("init_state")) is dict and "is_running" in state:
        return None
    if type(value.get("kwargs")) is dict and _OF_A_CALL.issuperset(value):
        return _arguments(value)
    if "input_str" in value and "kwargs" in value:  # what LangChain gives a callback
        return value.get("inputs") or as_data(value["input_str"])
    if "raw_output" in value and "tool_name" in value:  # LlamaIndex's ToolOutput
        return as_data(value["raw_output"])
    if value.keys() == {"output", "kwargs"}:
        value = as_data(value["output"])
    return _of_a_tool_message(value)


def _arguments(call: dict[str, Any]) -> Any:
    positional, named = call.get("args"), call["kwargs"]
    if not positional:
        return named
    is_one = type(positional) is list and len(positional) == 1 and not named
    return positional[0] if is_one else call


def _of_a_tool_message(value: Any) -> Any:
    is_boxed = type(value) is dict and value.keys() == {"output"}
    message = deserialised(value["output"] if is_boxed else value)
    is_result = (
        type(message) is dict and message.get("type") == "tool" and "tool_call_id" in message
    )
    return as_data(message.get("content")) if is_result else value


def deserialised(item: Any) -> Any:
    """A message that LangChain serialised, whose fields are one level down."""
    inner = (item.get("kwargs") or item.get("data")) if type(item) is dict else None
    return inner if type(inner) is dict and "content" in inner else item
