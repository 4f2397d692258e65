"""A scripted model behind the real `openai` client, with fresh text for every run."""

import json
from pydoc_data.topics import topics

PROSE = " ".join(" ".join(topics.values()).encode("ascii", "ignore").decode().split())
NAMES = [
    f"{verb}_{noun}" for verb in ("find", "check") for noun in "order item site plan note".split()
]
SYSTEM = PROSE[5000:7000]
replies, results = [], []


def text(rng, size=None):
    start = rng.randrange(len(PROSE) - 5000)
    return (
        f"Note {rng.getrandbits(40)}. " + PROSE[start : start + (size or rng.randint(2000, 5000))]
    )


def records(rng):
    rows = range(rng.randint(10, 25))
    return json.dumps(
        [{"id": rng.getrandbits(30), "state": "sent", "about": text(rng, 130)} for _ in rows]
    )


def tools(is_async):
    def made(name):
        def plain(query: str, limit: int = 10, exact: bool = False) -> str:
            return results.pop()

        async def awaited(query: str, limit: int = 10, exact: bool = False) -> str:
            return results.pop()

        function = awaited if is_async else plain
        function.__name__ = function.__qualname__ = name
        function.__doc__ = f"Use {name} to look things up. {PROSE[900:1150]}"
        return function

    return [made(name) for name in NAMES]


TYPES = {"query": {"type": "string"}, "limit": {"type": "integer"}, "exact": {"type": "boolean"}}
SCHEMA = {"type": "object", "properties": TYPES, "required": ["query"]}
DEFINED = [
    {"name": f.__name__, "description": f.__doc__, "parameters": SCHEMA} for f in tools(False)
]
CHAT = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o-mini"}
USAGE = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}


def chat_reply(key, said, call):
    message = {"role": "assistant", "content": said}
    if call:
        message["tool_calls"] = [{"id": f"call_{key}", "type": "function", "function": call}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    return CHAT | {
        "id": f"chatcmpl-{key}",
        "object": "chat.completion",
        "choices": [choice],
        "usage": USAGE,
    }


def responses_reply(key, said, call):
    part = {"type": "output_text", "text": said, "annotations": []}
    output = [
        {
            "type": "message",
            "id": f"msg_{key}",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
    ]
    if call:
        output.append(
            {
                "type": "function_call",
                "id": f"fc_{key}",
                "call_id": f"call_{key}",
                "status": "completed",
                **call,
            }
        )
    return {
        "id": f"resp_{key}",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o-mini",
        "status": "completed",
        "instructions": SYSTEM,
        "output": output,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "tools": [{"type": "function", "strict": True, **d} for d in DEFINED],
        "usage": {
            "input_tokens": 900,
            "output_tokens": 100,
            "total_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def events(said, count):
    def event(delta, reason=None, **more):
        choices = [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]
        body = CHAT | {"object": "chat.completion.chunk", "choices": choices} | more
        return f"data: {json.dumps(body)}\n\n".encode()

    middle = [event({"content": said[4 * i : 4 * i + 4]}) for i in range(count)]
    ending = [event({}, "stop"), event({}, choices=[], usage=USAGE), b"data: [DONE]\n\n"]
    return [event({"role": "assistant", "content": ""}), *middle, *ending]


def script(rng, reply, calls, chunks):
    """Queues one run's replies and tool results, and returns its question."""
    if chunks:
        replies.insert(0, events(text(rng, 4 * chunks), chunks))
    for turn in range(0 if chunks else calls):
        call = None
        if turn < calls - 1:
            call = {
                "name": NAMES[turn % 10],
                "arguments": json.dumps({"query": text(rng, 40), "limit": 5, "exact": False}),
            }
            results.insert(0, records(rng) if turn % 2 == 0 else text(rng))
        replies.insert(0, json.dumps(reply(f"{rng.getrandbits(64):x}", text(rng), call)).encode())
    return text(rng)


def http_client(is_async):
    import httpx2

    def answer(request):
        body = replies.pop()
        if isinstance(body, list):  # One event in each block, as from a model.
            return httpx2.Response(
                200, content=iter(body), headers={"content-type": "text/event-stream"}
            )
        return httpx2.Response(200, content=body, headers={"content-type": "application/json"})

    return (httpx2.AsyncClient if is_async else httpx2.Client)(
        transport=httpx2.MockTransport(answer)
    )


MODEL = {"api_key": "dummy", "base_url": "http://127.0.0.1:9/v1"}  # never contacted
pooled = [0.0]  # CPU time of the application's own pool, in which LangGraph runs tools
