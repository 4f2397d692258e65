"""OpenAI's Responses, and its other endpoints that state their usage in the same way."""

from __future__ import annotations

from collections import Counter
from typing import Any

from runspan._core.events import Billing
from runspan._core.wire.chat_completions import request, units_of, usage_of
from runspan._core.wire.replies import Api, Json, PartialBlock, Reply, billing, failure, first, read
from runspan._core.wire.stored import fields_of

# The types of its items and their parts, under the sort of part that each is.
PART_TYPES = {
    "call": (
        "function_call custom_tool_call computer_call shell_call local_shell_call "
        "mcp_approval_request"
    ),
    "text": "input_text output_text",
    "media": "input_image input_file",
}
# Items for tools that the provider runs, which hold both the call and its result.
HOSTED_ITEMS = frozenset(
    (
        "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call "
        "mcp_list_tools tool_search_call tool_search_output"
    ).split()
)

_FINISHED = {"completed": "stop", "cancelled": "cancelled", "failed": "error"}
_INCOMPLETE = {"max_output_tokens": "length"}
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
_CALLS = ("function_call", "custom_tool_call")
_FIELDS = (
    *("id", "model", "status", "incomplete_details", "error", "output", "background"),
    *("usage", "service_tier", "tool_usage"),
)
_BILLED_ITEMS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "other_charges",
}
_FREE_ACTIONS = ("open_page", "find", "find_in_page")
_DELTAS = {
    "response.output_text.delta": ("content", {"role": "assistant"}),
    "response.refusal.delta": ("content", {"role": "assistant"}),
    "response.reasoning_text.delta": ("text", {"type": "reasoning"}),
    "response.reasoning_summary_text.delta": ("text", {"type": "reasoning"}),
}


def finish_reason(body: Any) -> str | None:
    status = read(body, "status")
    if status == "incomplete":
        cause = read(body, "incomplete_details", "reason")
        return _INCOMPLETE.get(cause, cause)
    asks = any(read(item, "type") in _CALLS for item in read(body, "output") or ())
    return "tool_calls" if status == "completed" and asks else _FINISHED.get(status)


def _billing_of(body: Any) -> Billing | None:
    uses = Counter(
        _BILLED_ITEMS[kind]
        for item in read(body, "output") or ()
        if (kind := read(item, "type")) in _BILLED_ITEMS
        and read(item, "action", "type") not in _FREE_ACTIONS
    )
    if searches := read(body, "tool_usage", "web_search", "num_requests"):
        uses["web_searches"] = searches
    return billing(units_of(read(body, "usage")) | uses, service_tier=read(body, "service_tier"))


def reply(body: Any) -> Reply:
    body = fields_of(body) or body  # A pydantic model is slow to say that it lacks a field.
    reason = finish_reason(body)
    return Reply(
        output=read(body, "output") or None,
        usage=usage_of(read(body, "usage")),
        billing=_billing_of(body),
        finish_reason=(reason,) if reason else None,
        response_id=read(body, "id"),
        response_model=read(body, "model"),
        **failure(read(body, "error") or (reason == "error" and {"code": "_OTHER"})),
    )


class Stream:
    """Accumulates the events of a Responses stream into one reply body.

    The last event has the whole response. The others matter only if it never comes, or is empty.
    """

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._body: Json = {}
        self._done: dict[int, Any] = {}
        self._unfinished: dict[int, PartialBlock] = {}

    def add(self, event: Any) -> bool:
        kind, index = read(event, "type") or "", read(event, "output_index") or 0
        if kind.endswith(".delta"):
            if self._content and kind in _DELTAS:
                field, start = _DELTAS[kind]
                pieces = self._unfinished.get(index)
                pieces = pieces or self._unfinished.setdefault(index, PartialBlock(start))
                pieces.extend(field, read(event, "delta"))
            return True
        if kind == "response.output_item.done":
            self._done[index] = read(event, "item")
        elif kind == "error" or read(event, "error"):
            self._body["error"], self.complete = read(event, "error") or event, True
        elif (response := read(event, "response")) is not None:
            self._body |= {name: value for name in _FIELDS if (value := read(response, name))}
            self.complete |= kind in _ENDS
        # A response that came with no deltas is its own first piece of output.
        return kind in _ENDS and not self._done and not self._unfinished

    def body(self) -> Json:
        items = {index: pieces.whole() for index, pieces in self._unfinished.items()} | self._done
        return {"output": [items[index] for index in sorted(items)]} | self._body


def _media_reply(body: Any) -> Reply:
    """Reads a reply about a picture, speech, a transcript or a moderation, without media."""
    return Reply(
        output=first(body, "text", "answers"),
        usage=usage_of(read(body, "usage")),
        billing=billing(units_of(read(body, "usage"))),
        response_id=read(body, "id"),
        response_model=read(body, "model"),
        **failure(read(body, "error")),
    )


class _MediaStream:
    """Keeps only the last event of a stream of media, which has the usage."""

    def __init__(self, content: bool) -> None:
        self.complete = False
        self._last: Any = {}

    def add(self, event: Any) -> bool:
        if str(read(event, "type")).endswith((".completed", ".done", "error")):
            self._last, self.complete = event, True
        return True

    def body(self) -> Any:
        return self._last


RESPONSES = Api(request=request, reply=reply, stream=Stream)
MEDIA = Api(request=request, reply=_media_reply, stream=_MediaStream)
