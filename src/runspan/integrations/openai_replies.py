"""Reads the OpenAI API's replies, whole or streamed, into the fields of a chat."""

from __future__ import annotations

from typing import Any

from runspan.events import Usage
from runspan.wire import read

Fields = dict[str, Any]

_FINISHED = {"completed": "stop", "cancelled": "cancelled", "failed": "error"}
_INCOMPLETE = {"max_output_tokens": "length"}


def usage_of(usage: Any) -> Usage | None:
    """Of Responses, Chat Completions or embeddings."""
    if usage is None:
        return None
    fields = usage if isinstance(usage, dict) else vars(usage)
    given, made = ("input", "output") if "input_tokens" in fields else ("prompt", "completion")
    cache = fields.get(f"{given}_tokens_details")
    return Usage(
        fields.get(f"{given}_tokens"),
        fields.get(f"{made}_tokens"),
        read(cache, "cached_tokens"),
        read(cache, "cache_write_tokens"),
        read(fields.get(f"{made}_tokens_details"), "reasoning_tokens"),
    )


def _common(reply: Any) -> Fields:
    usage = usage_of(read(reply, "usage"))
    return {
        "response_id": read(reply, "id"),
        "response_model": read(reply, "model"),
        "usage": usage,
    }


def of_response(response: Any, content: bool) -> Fields:
    status, output = read(response, "status"), read(response, "output") or ()
    fields, reason = _common(response), _FINISHED.get(status)
    if status == "incomplete":
        cause = read(response, "incomplete_details", "reason")
        reason = _INCOMPLETE.get(cause, cause)
    elif status == "failed":
        fields["error_type"] = read(response, "error", "code") or "_OTHER"
        fields["error"] = read(response, "error", "message") or True
    elif status == "completed" and any(read(item, "type") == "function_call" for item in output):
        reason = "tool_calls"
    return fields | {"finish_reason": reason, "output": output if content and output else None}


def of_completion(completion: Any, content: bool) -> Fields:
    choices = read(completion, "choices") or ()
    reasons = tuple(filter(None, (read(choice, "finish_reason") for choice in choices)))
    output = [read(choice, "message") for choice in choices] if content else None
    return _common(completion) | {"finish_reason": reasons or None, "output": output or None}


def of_embeddings(reply: Any, content: bool) -> Fields:
    vector = read(next(iter(read(reply, "data") or ()), None), "embedding")
    return _common(reply) | {"dimensions": len(vector) if isinstance(vector, list) else None}


class ResponseStream:
    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._response: Any = None
        self._texts: list[str] = []
        self._error: Fields = {}

    def add(self, event: Any) -> None:
        kind = read(event, "type")
        if kind == "response.output_text.delta" and self._content:
            self._texts.append(read(event, "delta"))
        elif kind == "error":
            self._error = {
                "error": read(event, "message") or True,
                "error_type": read(event, "code"),
            }
            self.complete = True
        elif (response := read(event, "response")) is not None:
            self._response = response
            self.complete = kind in ("response.completed", "response.incomplete", "response.failed")

    def fields(self) -> Fields:
        fields = of_response(self._response, self._content) | self._error
        return fields | {"output": fields["output"] or "".join(self._texts) or None}


class CompletionStream:
    def __init__(self, content: bool) -> None:
        self.complete = False
        self._content = content
        self._reply: Fields = {}
        self._reasons: dict[int, str] = {}
        self._texts: dict[int, list[str]] = {}
        self._calls: dict[tuple[int, int], dict[str, list[str]]] = {}

    def add(self, chunk: Any) -> None:
        self._reply |= {
            name: value for name in ("id", "model", "usage") if (value := read(chunk, name))
        }
        for choice in read(chunk, "choices") or ():
            index = read(choice, "index") or 0
            if reason := read(choice, "finish_reason"):
                self._reasons[index], self.complete = reason, True
            if self._content:
                delta = read(choice, "delta")
                self._texts.setdefault(index, []).append(
                    read(delta, "content") or read(delta, "refusal") or ""
                )
                for call in read(delta, "tool_calls") or ():
                    self._add_call(self._calls.setdefault((index, read(call, "index")), {}), call)

    def _add_call(self, pieces: dict[str, list[str]], call: Any) -> None:
        for name, path in (("id", ["id"]), ("name", ["function", "name"])):
            if value := read(call, *path):
                pieces[name] = [value]
        pieces.setdefault("arguments", []).append(read(call, "function", "arguments") or "")

    def fields(self) -> Fields:
        choices = [
            {"finish_reason": self._reasons.get(index), "message": self._message(index)}
            for index in sorted({*self._reasons, *self._texts})
        ]
        return of_completion(self._reply | {"choices": choices}, self._content)

    def _message(self, index: int) -> Fields:
        calls = [pieces for (choice, _), pieces in self._calls.items() if choice == index]
        return {
            "role": "assistant",
            "content": "".join(self._texts.get(index, ())) or None,
            "tool_calls": [
                {name: "".join(texts) for name, texts in call.items()} for call in calls
            ],
        }
