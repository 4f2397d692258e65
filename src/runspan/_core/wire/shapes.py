"""Reads the message shapes of providers and frameworks into the conventions' shape.

Nothing is copied or redacted here. Values are the application's own, so they are compared with
None and asked for their type, and never for their truth or their class.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from runspan._core.wire import frameworks, parts
from runspan._core.wire.parts import Part, first, first_text, inner
from runspan._core.wire.stored import Fields, fields_of, list_of, text_of

TOOL_ROLES = ("tool", "function", "ipython", "observation", "tool-call", "tool-response")

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "model": "assistant",
    "response": "assistant",
    "human": "user",
    "request": "user",
    **dict.fromkeys(TOOL_ROLES, "tool"),
}
_BODIES = frozenset({"content", "parts", "blocks", "tool_calls", "function_call", "refusal"})
_MESSAGE_KEYS = _BODIES.union(
    (
        "role type kind name id status phase tool_call_id audio annotations reasoning "
        "reasoning_content reasoning_details finish_reason cache_control additional_kwargs "
        "response_metadata usage_metadata invalid_tool_calls artifact model usage stop_reason "
        "stop_sequence provider_specific_fields"
    ).split()
)
_CALL_LISTS = ("tool_calls", "invalid_tool_calls")
_BESIDE_THE_BODY = frozenset(
    ("reasoning_content", "reasoning", "refusal", "audio", "executed_tools", "function_call")
).union(_CALL_LISTS)


def read_message(raw: Any, *, strict: bool = False) -> dict[str, Any] | None:
    """Reads `raw` as a message, or returns None if it is no message.

    With `strict`, data that only resembles a message also gives None.
    """
    if type(raw) is tuple and len(raw) == 2 and text_of(raw[0]) in _ROLES:
        raw = {"role": raw[0], "content": raw[1]}
    fields = fields_of(raw)
    if fields is None:
        return None
    role = first_text(fields, "role")
    if role is None and (role := first_text(fields, "type", "kind")) not in _ROLES:
        return _read_item(fields, role)
    if _BODIES.isdisjoint(fields) or (strict and not _is_surely_a_message(raw, fields, role)):
        return None
    role = _ROLES.get(role, role)
    if role == "tool" and "parts" not in fields:
        more = inner(fields, "additional_kwargs") if "blocks" in fields else {}
        return {"role": role, "parts": [parts.response({**fields, **more})]}
    found = _parts_of(fields)
    if role == "tool":  # What a tool says is its result, also where it comes as plain text.
        found = [_as_result(part, fields) for part in found]
    if found and all(part["type"] == "tool_call_response" for part in found):
        role = "tool"
    if name := first_text(fields, "name"):
        return {"role": role, "parts": found, "name": name}
    return {"role": role, "parts": found}


def _as_result(part: Part, message: Fields) -> Part:
    if part["type"] != "text":
        return part
    return parts.response({**message, "response": part["content"]})


def _is_surely_a_message(raw: Any, fields: Fields, role: str) -> bool:
    if "tool_call_id" in fields or frameworks.carrier(raw) == "message":
        return True
    return role in _ROLES and _MESSAGE_KEYS.issuperset(fields)


def is_conversation(fields: Fields) -> bool:
    """Whether this is a message of a conversation, other than a tool's result."""
    role = first_text(fields, "role", "type")
    if role is None or _ROLES.get(role, "tool") == "tool" or role in ("request", "response"):
        return False
    return not _BODIES.isdisjoint(fields) and _MESSAGE_KEYS.issuperset(fields)


def _parts_of(fields: Fields) -> list[Part]:
    """All parts of a message, including reasoning and tool calls beside its content."""
    found = parts.read_parts(first(fields, "parts", "content", "blocks"))
    if _BESIDE_THE_BODY.isdisjoint(fields):
        return found
    if thought := first_text(fields, "reasoning_content", "reasoning"):
        found.insert(0, {"type": "reasoning", "content": thought})
    if said := first_text(fields, "refusal") or first_text(inner(fields, "audio"), "transcript"):
        found.append({"type": "text", "content": said})
    for hosted in list_of(fields.get("executed_tools")) or ():
        found += parts.hosted(fields_of(hosted) or {})
    calls = [call for name in _CALL_LISTS for call in list_of(fields.get(name)) or ()]
    if first_text(inner(fields, "function_call"), "name"):
        calls.append(fields["function_call"])
    for raw in calls:
        call = parts.call(fields_of(raw) or {})
        # LangChain repeats a provider's tool blocks here, and only here has their arguments whole.
        repeats = (i for i, part in enumerate(found) if call["id"] and part.get("id") == call["id"])
        index = next(repeats, len(found))
        found[index : index + 1] = [call]
    return found


def _read_item(fields: Fields, kind: str | None) -> dict[str, Any] | None:
    """Reads a call, a result or reasoning that the Responses API lists with no role."""
    if kind is None or not (kind in ("reasoning", "compaction") or parts.is_item(kind, fields)):
        return None
    found = parts.read_parts([fields])
    is_result = found[0]["type"] == "tool_call_response"
    return {"role": "tool" if is_result else "assistant", "parts": found}


def message_list(value: Any, role: str, *, strict: bool = False) -> Sequence[Any] | None:
    """The raw messages in a list, a request or a response, or None if `value` holds none.

    With `strict`, a value that has more than messages in it is not cut down to them.
    """
    if (text := text_of(value)) is not None:
        return [{"role": role, "content": text}]
    if (listed := list_of(value)) is not None:
        ends = (*listed[-1:], *listed[:1])
        are_messages = (read_message(raw, strict=strict) for raw in (listed if strict else ends))
        if not listed or (all if strict else any)(are_messages):
            return listed
        are_parts = all(parts.read_part(raw, strict=strict) for raw in listed)
        return [{"role": role, "parts": listed}] if are_parts else None
    if frameworks.carrier(value) == "result":
        return message_list(frameworks.answer_in(value), role, strict=strict)
    if read_message(value, strict=strict):
        return [value]
    return _in_a_body(fields_of(value) or {}, role, strict=strict)


def _in_a_body(fields: Fields, role: str, *, strict: bool) -> Sequence[Any] | None:
    """The messages in the body of a request or a reply, or None."""
    for key, name in (("choices", "message"), ("candidates", "content")):
        if listed := list_of(fields.get(key)):
            found = [(fields_of(choice) or {}).get(name) for choice in listed]
            return found if all(map(read_message, found)) else None
    if strict and len(fields) > 1 and fields.keys().isdisjoint(("model", "usage")):
        return None
    listed = list_of(first(fields, "messages", "contents", "output"))
    if listed and read_message(listed[-1], strict=strict):
        return listed
    reply = inner(fields, "output").get("message")
    return [reply] if read_message(reply) else None


def read_definitions(tools: Any) -> list[Part]:
    """Tool definitions, from names or from any provider's shape."""
    found: list[Part] = []
    listed = list_of(tools)
    for raw in [tools] if listed is None else listed:
        name = text_of(raw) or (raw.__name__ if type(raw) is type(first) else None)
        fields = {"name": name} if name else fields_of(raw) or {}
        if group := list_of(
            first(fields, "functionDeclarations", "function_declarations", "tools")
        ):
            found += read_definitions(group)
            continue
        described = inner(fields, "function") or inner(fields, "toolSpec") or fields
        schema = first(described, "parameters", "input_schema", "parameters_json_schema")
        definition = {
            "type": first_text(fields, "type") or "function",
            "name": first_text(described, "name", "type") or "unknown",
            "description": described.get("description"),
            "parameters": inner(described, "inputSchema").get("json") if schema is None else schema,
        }
        found.append({key: value for key, value in definition.items() if value is not None})
    return found
