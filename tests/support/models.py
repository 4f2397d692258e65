"""A scripted model behind each provider's wire format.

Each call reads 100 tokens, 60 of them from the cache, and writes 10, 4 of them reasoning.
"""

import json
import re
from collections import deque

from support.receivers import HttpServer, Reply


class ModelServer(HttpServer):
    """Each item of `script` is a text, or a list of (call id, tool, arguments)."""

    def __init__(self):
        self.script, self.billed = deque(), 0
        super().__init__(self._answer)

    def variables(self):
        """The clients find it through these, so none can reach a real service."""
        addresses = "OPENAI_BASE_URL OPENAI_API_BASE ANTHROPIC_BASE_URL GOOGLE_GEMINI_BASE_URL"
        keys = "OPENAI_API_KEY ANTHROPIC_API_KEY GEMINI_API_KEY"
        everywhere = [*addresses.split(), "AWS_ENDPOINT_URL"]
        return dict.fromkeys(everywhere, self.url) | dict.fromkeys(keys.split(), "dummy")

    def _answer(self, request):
        body, said = json.loads(request.body), self.script.popleft() if self.script else "All done"
        self.billed += 1
        whole, events = FORMATS[re.split("[/:]", request.path.partition("?")[0])[-1]](said)
        if not body.get("stream"):
            return Reply(200, json.dumps(whole).encode(), {"Content-Type": "application/json"})
        named = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        text = "".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(named, events, strict=True))
        return Reply(200, text.encode(), {"Content-Type": "text/event-stream"})


def _completion(said):
    usage = {
        "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 4},
    }  # fmt: skip
    if isinstance(said, str):
        message, deltas, reason = {"content": said}, [{"content": c} for c in said], "stop"
    else:
        functions = [(id, {"name": name, "arguments": json.dumps(a)}) for id, name, a in said]
        calls = [
            {"index": index, "id": id, "type": "function", "function": function}
            for index, (id, function) in enumerate(functions)
        ]
        message, deltas, reason = {"tool_calls": calls}, [{"tool_calls": calls}], "tool_calls"

    def reply(kind, choices, **more):
        head = {"id": "r1", "object": f"chat.completion{kind}", "created": 1, "model": "m-2026"}
        return {**head, "choices": [{"index": 0, **choice} for choice in choices], **more}

    role = {"role": "assistant"}
    chunks = [reply(".chunk", [{"delta": role | delta}]) for delta in deltas]
    chunks += [reply(".chunk", [{"delta": {}, "finish_reason": reason}])]
    chunks += [reply(".chunk", [], usage=usage)]
    return reply("", [{"message": role | message, "finish_reason": reason}], usage=usage), chunks


def _response(said):
    usage = {
        "input_tokens": 100, "output_tokens": 10, "total_tokens": 110,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 4},
    }  # fmt: skip
    if isinstance(said, str):
        content = [{"type": "output_text", "text": said, "annotations": []}]
        output = [{"type": "message", "id": "m", "role": "assistant", "content": content}]
    else:
        output = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(given)}
            for id, name, given in said
        ]
    head = {"id": "r1", "object": "response", "created_at": 1, "model": "m-2026", "tools": []}
    whole = {**head, "status": "completed", "output": output, "usage": usage}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.completed", "response": whole},
    ]


def _message(said):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
    head = {"id": "r1", "type": "message", "role": "assistant", "model": "m-2026"}
    end, written = {"stop_reason": "end_turn"}, {"output_tokens": 10}
    deltas = [{"type": "text_delta", "text": character} for character in said]
    opening = {**head, "content": [], "usage": usage | {"output_tokens": 1}}
    return {**head, **end, "content": [{"type": "text", "text": said}], "usage": usage | written}, [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": written},
        {"type": "message_stop"},
    ]


def _embedding(said):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25, 0.125]}]
    return {"object": "list", "model": "m-2026", "data": data, "usage": {"prompt_tokens": 7}}, []


def _gemini(said):
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 6,
        "thoughtsTokenCount": 4,
    }
    candidate = {"content": {"role": "model", "parts": [{"text": said}]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}, []


def _converse(said):
    usage = {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 10, "totalTokens": 110}
    message = {"role": "assistant", "content": [{"text": said}]}
    return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage}, []


FORMATS = {
    "generateContent": _gemini,
    "converse": _converse,
    "completions": _completion,
    "responses": _response,
    "messages": _message,
    "embeddings": _embedding,
}
