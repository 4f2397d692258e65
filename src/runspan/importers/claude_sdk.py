"""The Claude Agent SDK's messages, as the `stream-json` records that they were parsed from."""

from __future__ import annotations

from typing import Any

from runspan.lines import Record

_TYPES = {
    "AssistantMessage": "assistant",
    "UserMessage": "user",
    "ResultMessage": "result",
    "SystemMessage": "system",
    "StreamEvent": "stream_event",
    "RateLimitEvent": "rate_limit_event",
}
_BLOCKS = {
    "TextBlock": "text",
    "ThinkingBlock": "thinking",
    "ToolUseBlock": "tool_use",
    "ToolResultBlock": "tool_result",
}


def record_of(message: Any) -> Record:
    names = [kind.__name__ for kind in type(message).__mro__]
    kind = next((_TYPES[name] for name in names if name in _TYPES), None)
    if kind is None:
        return {"type": names[0]}
    fields = {"session_id": None, **vars(message), "type": kind}
    if kind == "system":
        return {**fields, **message.data}
    if kind == "result":
        fields["modelUsage"] = fields.get("model_usage")
    elif kind in ("assistant", "user"):
        content = message.content
        if not isinstance(content, str):
            content = [
                {**vars(b), "type": _BLOCKS.get(type(b).__name__, "unknown")} for b in content
            ]
        fields["message"] = {**fields, "id": fields.get("message_id"), "content": content}
    return fields
