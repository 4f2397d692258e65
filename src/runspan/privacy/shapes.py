"""Reads the message shapes of providers and frameworks into the conventions' shape.

Nothing is copied or redacted here. Binary data is noted and left behind, and a part of an
unknown type keeps its type alone.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from runspan.privacy.copying import fields_of

Fields = Mapping[str, Any]
Part = dict[str, Any]

_ROLES = {
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "model": "assistant",
    "human": "user",
    "function": "tool",
    "system": "system",
    "tool": "tool",
    "request": "user",
    "response": "assistant",
}


def _first(fields: Fields, *names: str) -> Any:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def _inner(fields: Fields, name: str) -> Fields:
    return fields_of(fields.get(name)) or {}


def _text(fields: Fields) -> Part:
    kind = "reasoning" if fields.get("thought") else "text"
    return {"type": kind, "content": _first(fields, "text", "content", "refusal")}


def _reasoning(fields: Fields) -> Part:
    text = _first(fields, "thinking", "reasoning", "text", "content")
    if not isinstance(text, str):
        blocks = fields.get("summary") or text or ()
        text = "\n".join((fields_of(block) or {}).get("text", "") for block in blocks)
    return {"type": "reasoning", "content": text}


def _call(fields: Fields) -> Part:
    called = _inner(fields, "function") or _inner(fields, "custom") or fields
    return {
        "type": "tool_call",
        "id": _first(fields, "call_id", "tool_call_id", "toolUseId", "id"),
        "name": _first(called, "name", "tool_name", "type"),
        "arguments": _first(called, "arguments", "input", "args", "action"),
        "withheld": fields.get("withheld"),
        "omitted_chars": fields.get("omitted_chars"),
    }


def _response(fields: Fields) -> Part:
    failed = (
        fields.get("is_error")
        or fields.get("status") == "error"
        or fields.get("part_kind") == "retry-prompt"
        or fields.get("outcome") not in (None, "success")
    )
    return {
        "type": "tool_call_response",
        "id": _first(fields, "call_id", "tool_call_id", "tool_use_id", "toolUseId", "id"),
        "name": _first(fields, "name", "tool_name"),
        "response": _first(fields, "response", "output", "content"),
        "withheld": "failed" if failed else fields.get("withheld"),
        "omitted_chars": fields.get("omitted_chars"),
    }


def _media(fields: Fields, modality: str | None = None) -> Part:
    nested = ("source", "image_url", "input_audio", "file")
    fields = {**fields, **next(filter(None, (_inner(fields, name) for name in nested)), {})}
    uri = _first(fields, "url", "uri", "image_url", "file_url", "file_uri", "fileUri")
    mime = _first(fields, "mime_type", "media_type", "mimeType")
    if isinstance(uri, str) and uri.startswith("data:"):
        mime = uri[5:100].partition(",")[0].partition(";")[0]
        uri = None
    hint = f"{modality} {fields.get('modality')} {mime} {fields.get('type')}"
    modality = next((m for m in ("image", "audio", "video") if m in hint), "document")
    part = {"modality": modality, **({"mime_type": mime} if isinstance(mime, str) else {})}
    if isinstance(uri, str):
        return {"type": "uri", **part, "uri": uri}
    if isinstance(file_id := fields.get("file_id"), str):
        return {"type": "file", **part, "file_id": file_id}
    return {"type": "blob", **part}


def _retry(fields: Fields) -> Part:
    return _response(fields) if fields.get("tool_name") else _text(fields)


def _table(*rows: tuple[Callable[[Fields], Part], str]) -> dict[str, Callable[[Fields], Part]]:
    return {name: read for read, names in rows for name in names.split()}


# Parts that name their type: the conventions, OpenAI, Anthropic, LangChain and Pydantic AI.
_BY_TYPE = _table(
    (_text, "text input_text output_text refusal user-prompt system-prompt"),
    (_reasoning, "reasoning thinking"),
    (_call, "tool_call tool_use server_tool_use mcp_tool_use tool-call builtin-tool-call"),
    (_response, "tool_call_response tool_result tool-return builtin-tool-return"),
    (_retry, "retry-prompt"),
    (_media, "image image_url input_image audio input_audio video file input_file document"),
    (_media, "blob uri binary image-url audio-url video-url document-url"),
)
# Parts that are one key around their fields: Gemini and Bedrock Converse.
_BY_KEY = _table(
    (_call, "functionCall function_call toolUse"),
    (_response, "functionResponse function_response toolResult"),
    (_media, "inlineData inline_data fileData file_data document"),
    (lambda fields: _media(fields, "image"), "image"),
    (lambda fields: _media(fields, "video"), "video"),
    (lambda fields: _reasoning(_inner(fields, "reasoningText")), "reasoningContent"),
)


def read_part(raw: Any) -> Part | None:
    """The part that `raw` is, or None if it is none."""
    if isinstance(raw, str):
        return {"type": "text", "content": raw}
    fields = fields_of(raw) or {}
    kind = _first(fields, "part_kind", "type", "kind")
    if isinstance(kind, str):
        if kind in _BY_TYPE:
            return _BY_TYPE[kind](fields)
        if kind.endswith(("_call_output", "_tool_result")):
            return _response(fields)
        return _call(fields) if kind.endswith("_call") else None
    for key, read in _BY_KEY.items():
        if inner := fields.get(key) is not None and _inner(fields, key):
            return read(inner)
    if isinstance(fields.get("text"), str) and (len(fields) == 1 or "thought" in fields):
        return _text(fields)
    return None


def read_parts(content: Any) -> list[Part]:
    if content is None or (isinstance(content, str) and not content):
        return []
    parts = []
    for raw in content if isinstance(content, list | tuple) else [content]:
        part = read_part(raw)
        if part is None:
            kind = _first(fields_of(raw) or {}, "type", "part_kind")
            parts.append({"type": kind if isinstance(kind, str) else "unknown"})
        elif part["type"] == "text" and isinstance(part["content"], list | tuple):
            parts += read_parts(part["content"])
        else:
            parts.append(part)
    return parts


def read_message(raw: Any) -> dict[str, Any] | None:
    """The message that `raw` is, or None if it is none."""
    if isinstance(raw, tuple) and len(raw) == 2 and raw[0] in (*_ROLES, "user", "assistant"):
        raw = {"role": raw[0], "content": raw[1]}
    fields = fields_of(raw) or {}
    role = fields.get("role")
    if not isinstance(role, str):
        role = _first(fields, "type", "kind")
        if not isinstance(role, str) or role not in _ROLES:
            return _read_item(fields) if isinstance(role, str) else None
    if fields.keys().isdisjoint(("content", "parts", "tool_calls", "function_call")):
        return None
    role = _ROLES.get(role, role)
    if role == "tool" and "parts" not in fields:
        return {"role": role, "parts": [_response(fields)]}
    parts = read_parts(_first(fields, "parts", "content", "refusal"))
    if thought := fields.get("reasoning_content"):
        parts.insert(0, {"type": "reasoning", "content": thought})
    for raw_call in (*(fields.get("tool_calls") or ()), fields.get("function_call")):
        if raw_call:
            call = _call(fields_of(raw_call) or {})
            # LangChain repeats a provider's tool blocks in `tool_calls`.
            if call["id"] is None or all(part.get("id") != call["id"] for part in parts):
                parts.append(call)
    if parts and all(part["type"] == "tool_call_response" for part in parts):
        role = "tool"
    name = fields.get("name")
    return {"role": role, "parts": parts, **({"name": name} if isinstance(name, str) else {})}


def _read_item(fields: Fields) -> dict[str, Any] | None:
    """The Responses API lists calls, results and reasoning beside messages, with no role."""
    kind = fields.get("type")
    if isinstance(kind, str) and kind.endswith("_call_output"):
        return {"role": "tool", "parts": [_response(fields)]}
    if isinstance(kind, str) and kind.endswith("_call"):
        return {"role": "assistant", "parts": [_call(fields)]}
    return {"role": "assistant", "parts": [_reasoning(fields)]} if kind == "reasoning" else None


def message_list(value: Any, role: str) -> Sequence[Any] | None:
    """The raw messages in a list, a request or a response, or None if `value` holds none."""
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    if isinstance(value, list | tuple):
        if not value or read_message(value[-1]) or read_message(value[0]):
            return value
        return [{"role": role, "parts": value}] if all(map(read_part, value)) else None
    if read_message(value):
        return [value]
    fields = fields_of(value) or {}
    for key, inner in (("choices", "message"), ("candidates", "content")):
        if isinstance(listed := fields.get(key), list):
            found = [(fields_of(choice) or {}).get(inner) for choice in listed]
            return found if all(map(read_message, found)) else None
    listed = _first(fields, "messages", "contents", "output")
    if isinstance(listed, list | tuple) and listed and read_message(listed[-1]):
        return listed
    reply = _inner(fields, "output").get("message")
    return [reply] if read_message(reply) else None


def read_definitions(tools: Any) -> list[Part]:
    """Tool definitions, from names or from any provider's shape."""
    found: list[Part] = []
    for raw in tools if isinstance(tools, list | tuple) else [tools]:
        fields = {"name": raw} if isinstance(raw, str) else fields_of(raw) or {}
        if listed := _first(fields, "functionDeclarations", "function_declarations", "tools"):
            found += read_definitions(listed)
            continue
        inner = _inner(fields, "function") or _inner(fields, "toolSpec") or fields
        definition = {
            "type": fields.get("type") or "function",
            "name": _first(inner, "name", "type") or getattr(raw, "__name__", "unknown"),
            "description": inner.get("description"),
            "parameters": _first(inner, "parameters", "input_schema", "parameters_json_schema")
            or _inner(inner, "inputSchema").get("json"),
        }
        found.append({key: value for key, value in definition.items() if value is not None})
    return found
