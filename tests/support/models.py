"""The one scripted model, behind each provider's wire format."""

import json
import re
import threading
from collections import deque
from typing import NamedTuple

from support.receivers import HttpServer, Reply

FAILURE = "the osprey ledger is locked"


class Said(NamedTuple):
    """One reply. `cached` and `cache_write` are parts of `input`, and `reasoning` of `output`.

    A call is (id, name, arguments). With no `model`, the one that was asked for answers.
    """

    input: int = 0
    output: int = 0
    cached: int = 0
    text: str | None = None
    calls: tuple = ()
    status: int = 200
    reasoning: int = 0
    cache_write: int = 0
    model: str | None = None


USUAL = Said(input=100, output=10, cached=60, reasoning=4, cache_write=30, model="m-2026")


class ModelServer:
    """`script` is a function from a request's text to what is `Said`, or else a queue.

    Each item of the queue is a text or a list of calls, and is billed as `USUAL`.
    """

    def __init__(self, script=None):
        self.script, self._lock = script or deque(), threading.Lock()
        self.forget()
        self.http = HttpServer(self._answer)
        self.url, self.stop = self.http.url, self.http.stop

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def forget(self):
        self.requests, self.replies = [], []

    @property
    def billed(self):
        return len(self.replies)

    def variables(self):
        """The clients find it through these, so none can reach a real service."""
        addresses = "OPENAI_BASE_URL OPENAI_API_BASE ANTHROPIC_BASE_URL GOOGLE_GEMINI_BASE_URL"
        keys = "OPENAI_API_KEY ANTHROPIC_API_KEY GEMINI_API_KEY"
        everywhere = [*addresses.split(), "AWS_ENDPOINT_URL"]
        return dict.fromkeys(everywhere, self.url) | dict.fromkeys(keys.split(), "dummy")

    def next(self, text):
        """What is said to this request, and its number."""
        if callable(self.script):
            said = self.script(text)
        else:
            item = self.script.popleft() if self.script else "All done"
            said = USUAL._replace(**{"text" if isinstance(item, str) else "calls": item})
        with self._lock:
            self.requests.append(json.loads(text))
            self.replies.append(said)
            return said, len(self.replies)

    def _answer(self, request):
        body, (said, number) = json.loads(request.body), self.next(request.body.decode())
        as_json = {"Content-Type": "application/json"}
        if said.status != 200:
            error = {"code": said.status, "message": FAILURE, "type": "scripted"}
            return Reply(said.status, json.dumps({"error": error}).encode(), as_json)
        method = re.split("[/:]", request.path.partition("?")[0])[-1]
        head = {"id": f"r{number}", "model": said.model or body.get("model", "gemini-2.5-flash")}
        whole, events = FORMATS[method](said, head, body)
        if not (body.get("stream") or method.startswith("stream")):
            return Reply(200, json.dumps(whole).encode(), as_json)
        text = "".join(map(_as_event, events))
        return Reply(200, text.encode(), {"Content-Type": "text/event-stream"})


def _as_event(event):
    if event == "[DONE]":
        return "data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def pieces(text):
    return [text[start : start + 2] for start in range(0, len(text or ""), 2)]


def _completion(said, head, body):
    usage = {
        "prompt_tokens": said.input,
        "completion_tokens": said.output,
        "total_tokens": said.input + said.output,
        "prompt_tokens_details": {"cached_tokens": said.cached},
        "completion_tokens_details": {"reasoning_tokens": said.reasoning},
    }
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in said.calls
    ]
    ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    message = {"role": "assistant", "content": said.text, "tool_calls": calls or None}
    whole = {**head, "created": 1, "object": "chat.completion", "usage": usage}
    deltas = [{"content": piece} for piece in pieces(said.text)]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    deltas[0]["role"] = "assistant"
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    chunk = {**head, "created": 1, "object": "chat.completion.chunk"}
    chunks = [{**chunk, "choices": [choice]} for choice in (*choices, {**ending, "delta": {}})]
    # Some hosts send the usage unasked, as the queue's replies do.
    if said.model or (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({**chunk, "choices": [], "usage": usage})
    return {**whole, "choices": [{**ending, "message": message}]}, [*chunks, "[DONE]"]


def _response(said, head, body):
    usage = {
        "input_tokens": said.input,
        "output_tokens": said.output,
        "total_tokens": said.input + said.output,
        "input_tokens_details": {"cached_tokens": said.cached, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": said.reasoning},
    }
    content = [{"type": "output_text", "text": said.text, "annotations": []}]
    items = [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(given)}
        for id, name, given in said.calls
    ] or [{"type": "message", "role": "assistant", "content": content}]
    items = [{"id": f"{head['id']}_{n}", "status": "completed", **i} for n, i in enumerate(items)]
    head = {**head, "object": "response", "created_at": 1, "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        place = {"item_id": item["id"], "output_index": index, "content_index": 0, "logprobs": []}
        events.append(("output_item.added", {"output_index": index, "item": item}))
        events += [("output_text.delta", {**place, "delta": each}) for each in pieces(said.text)]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": count, **fields}
        for count, (kind, fields) in enumerate(events)
    ]


def _message(said, head, body):
    usage = {
        "input_tokens": said.input - said.cached - said.cache_write,
        "cache_read_input_tokens": said.cached,
        "cache_creation_input_tokens": said.cache_write,
    }
    head = {**head, "type": "message", "role": "assistant"}
    end, written = {"stop_reason": "end_turn"}, {"output_tokens": said.output}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces(said.text)]
    opening = {**head, "content": [], "usage": usage | {"output_tokens": 1}}
    content = [{"type": "text", "text": said.text}]
    return {**head, **end, "content": content, "usage": usage | written}, [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": written},
        {"type": "message_stop"},
    ]


def _embedding(said, head, body):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25, 0.125]}]
    usage = {"prompt_tokens": 7}
    return {"object": "list", "model": head["model"], "data": data, "usage": usage}, []


def _gemini(said, head, body):
    def chunk(parts, output, **ending):
        usage = {
            "promptTokenCount": said.input,
            "cachedContentTokenCount": said.cached,
            "candidatesTokenCount": output - said.reasoning,
            "thoughtsTokenCount": said.reasoning,
            "totalTokenCount": said.input + output,
        }
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
            "usageMetadata": usage,
            "modelVersion": head["model"],
            "responseId": head["id"],
        }

    calls = [{"functionCall": {"id": id, "name": n, "args": given}} for id, n, given in said.calls]
    *early, last = [calls] if calls else [[{"text": piece}] for piece in pieces(said.text)]
    running = [chunk(parts, said.reasoning + count) for count, parts in enumerate(early, 1)]
    whole = chunk(calls or [{"text": said.text}], said.output, finishReason="STOP")
    return whole, [*running, chunk(last, said.output, finishReason="STOP")]


def _converse(said, head, body):
    usage = {
        "inputTokens": said.input - said.cached,
        "cacheReadInputTokens": said.cached,
        "outputTokens": said.output,
        "totalTokens": said.input + said.output,
    }
    message = {"role": "assistant", "content": [{"text": said.text}]}
    return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage}, []


FORMATS = {
    "generateContent": _gemini,
    "streamGenerateContent": _gemini,
    "converse": _converse,
    "completions": _completion,
    "responses": _response,
    "messages": _message,
    "embeddings": _embedding,
}
