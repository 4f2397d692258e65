"""Reads one part of a message, in any provider's or framework's shape.

Binary data is noted and left behind, and a part of an unknown type keeps its type alone.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from runspan._core.wire import anthropic, bedrock, chat_completions, frameworks, gemini, responses
from runspan._core.wire.responses import HOSTED_ITEMS
from runspan._core.wire.stored import Fields, fields_of, list_of, text_of

Part = dict[str, Any]
Reader = Callable[[Fields], Part]

# The type of each part that is tool content, and its field with the tool's value.
TOOL_FIELDS = {
    "tool_call": "arguments",
    "tool_call_response": "response",
    "server_tool_call": "server_tool_call",
    "server_tool_call_response": "server_tool_call_response",
}

_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
_ARGUMENTS = ("arguments", "input", "args", "action", "tool_kwargs", "operation")
_NOTHING: Fields = {}
_PART_KEYS = frozenset(
    (
        "type text content annotations logprobs citations cache_control id index thought thinking "
        "signature summary source image_url url uri file file_id input_audio mime_type modality "
        "detail"
    ).split()
)
_HOSTED_RESULTS = ("outputs", "output", "results", "search_results", "tools", "error")


def first(fields: Fields, *names: str) -> Any:
    """The first value under one of `names` that is not None."""
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def first_text(fields: Fields, *names: str) -> str | None:
    """The first value under one of `names` that is a text and not empty."""
    for name in names:
        if (value := fields.get(name)) is not None and (text := text_of(value)):
            return text
    return None


def inner(fields: Fields, name: str) -> Fields:
    """The fields of the object under `name`, which are empty if there is none."""
    value = fields.get(name)
    return _NOTHING if value is None else fields_of(value) or _NOTHING


def _text(fields: Fields) -> Part:
    kind = "reasoning" if fields.get("thought") is True else "text"
    return {"type": kind, "content": first(fields, "text", "content", "refusal")}


def _reasoning(fields: Fields) -> Part:
    fields = inner(fields, "reasoning_content") or fields  # Bedrock's, as LangChain has it
    given = first(fields, "thinking", "reasoning", "text", "content")
    if (text := text_of(given)) is None:
        blocks = list_of(fields.get("summary")) or list_of(given) or ()
        text = "\n".join(first_text(fields_of(block) or {}, "text") or "" for block in blocks)
    return {"type": "reasoning", "content": text}


def _tool_part(kind: str, fields: Fields, name: str | None, value: Any) -> Part:
    """A tool call or result, with its raw value under "value" for the gate to redact."""
    omitted = fields.get("omitted_chars")
    return {
        "type": kind,
        "id": first_text(fields, *_IDS),
        "name": name,
        "value": value,
        "withheld": first_text(fields, "withheld"),
        "omitted_chars": omitted if type(omitted) is int else None,
    }


def call(fields: Fields, kind: str = "tool_call") -> Part:
    """Reads a tool call."""
    called = inner(fields, "function") or inner(fields, "custom") or fields
    name = first_text(called, "name", "tool_name", "toolType", "type")
    value = first(called, *_ARGUMENTS)
    if stated := inner(fields, "server_tool_call"):
        value = {key: item for key, item in stated.items() if key != "type"} or None
    return _tool_part(kind, fields, name, value)


def response(fields: Fields, kind: str = "tool_call_response") -> Part:
    """Reads a tool's result, and marks it as withheld if the tool failed."""
    name = first_text(fields, "name", "tool_name", "toolType")
    value = first(fields, "response", "output", "content", "blocks", "result")
    if stated := inner(fields, "server_tool_call_response"):
        name = first_text(stated, "type")
        value = {key: item for key, item in stated.items() if key != "type"} or None
    part = _tool_part(kind, fields, name, value)
    if (
        fields.get("is_error") is True
        or first_text(fields, "status") == "error"
        or first_text(fields, "part_kind") == "retry-prompt"
        or first_text(fields, "outcome") not in (None, "success")
    ):
        part["withheld"] = "failed"
    elif part["withheld"] or part["omitted_chars"]:
        part["was_gated"] = True
    return part


_server_call = partial(call, kind="server_tool_call")
_server_response = partial(response, kind="server_tool_call_response")


def hosted(fields: Fields) -> list[Part]:
    """Reads an item that holds both a hosted tool's call and its result."""
    kind = first_text(fields, "type") or "unknown"
    name = first_text(fields, "name") or kind.removesuffix("_call").removesuffix("_output")
    given = first(fields, *_ARGUMENTS)
    if given is None:
        names = ("code", "queries", "revised_prompt")
        given = {key: fields[key] for key in names if fields.get(key) is not None} or None
    found = (
        [] if kind.endswith("_output") else [_tool_part("server_tool_call", fields, name, given)]
    )
    result = first(fields, *_HOSTED_RESULTS)
    if result is not None or not found:
        found.append(_tool_part("server_tool_call_response", fields, name, result))
    return found


def _media(fields: Fields, modality: str | None = None) -> Part:
    """Reads a picture, a sound or a document as its type and address, without its data."""
    nested = ("source", "image_url", "input_audio", "file")
    fields = {**fields, **next(filter(None, (inner(fields, name) for name in nested)), {})}
    uri = first_text(fields, "url", "uri", "image_url", "file_url", "file_uri", "fileUri")
    mime = first_text(fields, "mime_type", "media_type", "mimeType")
    if uri is not None and uri.startswith("data:"):
        mime, uri = uri[5:100].partition(",")[0].partition(";")[0], None
    hint = f"{modality} {mime} {first_text(fields, 'modality')} {first_text(fields, 'type')}"
    modality = next((m for m in ("image", "audio", "video") if m in hint), "document")
    part = {"modality": modality, **({"mime_type": mime} if mime else {})}
    if uri is not None:
        return {"type": "uri", **part, "uri": uri}
    if file_id := first_text(fields, "file_id"):
        return {"type": "file", **part, "file_id": file_id}
    return {"type": "blob", **part}


def _retry(fields: Fields) -> Part:
    """Reads Pydantic AI's retry prompt, which is a failed result if it names a tool."""
    return response(fields) if first_text(fields, "tool_name") else _text(fields)


def _code(kind: str, fields: Fields) -> Part:
    return _tool_part(kind, fields, "code_execution", fields)


_TOOL_READERS: dict[str, Reader] = {
    "call": call,
    "response": response,
    "server_call": _server_call,
    "server_response": _server_response,
    "retry": _retry,
}
_READERS: dict[str, Reader] = _TOOL_READERS | {
    "text": _text,
    "reasoning": _reasoning,
    "reasoning_text": lambda fields: _reasoning(inner(fields, "reasoningText")),
    "code": partial(_code, "server_tool_call"),
    "code_result": partial(_code, "server_tool_call_response"),
    "media": _media,
    "image": partial(_media, modality="image"),
    "video": partial(_media, modality="video"),
}
_CONVENTIONS = {
    "call": "tool_call",
    "response": "tool_call_response",
    "server_call": "server_tool_call",
    "server_response": "server_tool_call_response",
    "reasoning": "reasoning",
    "media": "blob uri",
}


def _readers(*tables: dict[str, str]) -> dict[str, Reader]:
    """Maps each type or key in the APIs' tables to the function that reads such a part."""
    rows = (row for table in tables for row in table.items())
    return {name: _READERS[sort] for sort, names in rows for name in names.split()}


_BY_TYPE = _readers(
    _CONVENTIONS,
    anthropic.PART_TYPES,
    chat_completions.PART_TYPES,
    responses.PART_TYPES,
    frameworks.PART_TYPES,
)
_TOOL_TYPES = {name for name, reader in _BY_TYPE.items() if reader in _TOOL_READERS.values()}
_BY_KEY = _readers(gemini.PART_KEYS, bedrock.PART_KEYS)


def is_item(kind: str, fields: Fields) -> bool:
    """Whether this is a call or a result of the Responses API, and not, say, a `phone_call`."""
    if kind in HOSTED_ITEMS or kind in ("function_call", "mcp_approval_request"):
        return True
    if kind.endswith("_call_output"):
        return "output" in fields
    return kind.endswith("_call") and "call_id" in fields and first(fields, *_ARGUMENTS) is not None


def read_part(raw: Any, *, strict: bool = False) -> list[Part] | None:
    """Reads `raw` as one or two parts, or returns None if it is no part.

    With `strict`, data that only resembles a part also gives None.
    """
    if (text := text_of(raw)) is not None:
        return [{"type": "text", "content": text}]
    fields = fields_of(raw) or _NOTHING
    kind = first_text(fields, "part_kind", "type", "kind", "block_type")
    if kind is None:
        return _read_keyed(fields, strict=strict)
    if kind in _BY_TYPE:
        is_sure = kind in _TOOL_TYPES or "part_kind" in fields or _PART_KEYS.issuperset(fields)
        return [_BY_TYPE[kind](fields)] if is_sure or not strict else None
    if kind in HOSTED_ITEMS:
        return hosted(fields)
    if kind.endswith("_tool_result"):
        return [_server_response({"name": kind.removesuffix("_tool_result"), **fields})]
    if kind in ("function", "custom") and first(inner(fields, kind), *_ARGUMENTS) is not None:
        return [call(fields)]
    if is_item(kind, fields):
        return [response(fields) if kind.endswith("_output") else call(fields)]
    return None


def _read_keyed(fields: Fields, *, strict: bool) -> list[Part] | None:
    """Reads a part that has no type but one key around its fields, as Gemini's do."""
    for key in fields:
        if type(key) is str and key in _BY_KEY and (found := inner(fields, key)):
            part = _BY_KEY[key](found)
            is_sure = len(fields) == 1 or part["type"] in TOOL_FIELDS
            return [part] if is_sure or not strict else None
    is_bare = len(fields) == 1 or not strict or "thought" in fields
    return [_text(fields)] if is_bare and text_of(fields.get("text")) is not None else None


def read_parts(content: Any) -> list[Part]:
    """Reads a message's content, which is a text, one part or a list of parts."""
    if type(content) is str or content is None:
        return [{"type": "text", "content": content}] if content else []
    parts: list[Part] = []
    listed = list_of(content)
    for raw in [content] if listed is None else listed:
        found = read_part(raw)
        if found is None:
            fields = fields_of(raw) or _NOTHING
            if "cachePoint" not in fields:
                parts.append({"type": first_text(fields, "type", "part_kind") or "unknown"})
        elif found[0]["type"] == "text" and list_of(found[0]["content"]) is not None:
            parts += read_parts(found[0]["content"])
        else:
            parts += found
    return parts
