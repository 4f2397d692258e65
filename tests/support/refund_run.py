"""A run for every library: `lookup` works, `refund` fails, and the model answers."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

import runspan

# Each piece of content holds a bird, and nothing else does.
SYSTEM = "Sign every answer as Wagtail."
QUESTION = "Find the kestrel order and refund it."
ORDER = "plover-41"
STATUS = "shipped by heron"
FAILURE = "the osprey ledger is locked"
ANSWER = "Shipped, but no refund until curlew day."
BIRDS = ("Wagtail", "kestrel", "plover", "heron", "osprey", "curlew")
MODEL = "gpt-4o-mini"
OFF = runspan.Privacy(content=False, tool_content=False)


def lookup(order_id: str) -> str:
    """Tells where an order is."""
    return STATUS


def refund(order_id: str) -> str:
    """Pays an order back."""
    raise PermissionError(FAILURE)


class Reply(NamedTuple):
    """`cached` is part of `input`. A call is (id, name, arguments)."""

    input: int = 0
    output: int = 0
    cached: int = 0
    text: str | None = None
    calls: tuple = ()
    status: int = 200


CALLS = (
    ("call_works", "lookup", {"order_id": ORDER}),
    ("call_fails", "refund", {"order_id": ORDER}),
)
ASKS = Reply(input=101, output=13, calls=CALLS)
ANSWERS = Reply(input=211, output=29, cached=64, text=ANSWER)


def two_steps(request):
    return ANSWERS if "call_works" in request else ASKS


def words(text):
    return [text[start : start + 8] for start in range(0, len(text or ""), 8)]


def as_openai(reply, body, number):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": body["model"]}
    usage = {
        "prompt_tokens": reply.input,
        "completion_tokens": reply.output,
        "total_tokens": reply.input + reply.output,
        "prompt_tokens_details": {"cached_tokens": reply.cached},
    }
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in reply.calls
    ]
    finish = "tool_calls" if calls else "stop"
    if not body.get("stream"):
        message = {"role": "assistant", "content": reply.text, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    head["object"] = "chat.completion.chunk"
    deltas = [{"content": word} for word in words(reply.text)]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    deltas[0]["role"] = "assistant"
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunks = [{**head, "choices": [choice]} for choice in choices]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": usage})
    return [*chunks, "[DONE]"]


def as_gemini(reply, streamed, number):
    def chunk(parts, output, **ending):
        usage = {
            "promptTokenCount": reply.input,
            "cachedContentTokenCount": reply.cached,
            "candidatesTokenCount": output,
            "totalTokenCount": reply.input + output,
        }
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
            "usageMetadata": usage,
            "modelVersion": "gemini-2.5-flash",
            "responseId": f"gemini-{number}",
        }

    calls = [{"functionCall": {"id": id, "name": n, "args": given}} for id, n, given in reply.calls]
    if not streamed:
        return chunk(calls or [{"text": reply.text}], reply.output, finishReason="STOP")
    *early, last = [calls] if calls else [[{"text": word}] for word in words(reply.text)]
    running = [chunk(parts, count) for count, parts in enumerate(early, 1)]
    return [*running, chunk(last, reply.output, finishReason="STOP")]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        reply, number = self.server.next(text)
        if reply.status != 200:
            sent = {"error": {"code": reply.status, "message": FAILURE, "type": "scripted"}}
        elif "enerateContent" in self.path:
            sent = as_gemini(reply, "stream" in self.path, number)
        else:
            sent = as_openai(reply, json.loads(text), number)
        if isinstance(sent, list):
            lines = (chunk if chunk == "[DONE]" else json.dumps(chunk) for chunk in sent)
            kind, data = "text/event-stream", "".join(f"data: {line}\n\n" for line in lines)
        else:
            kind, data = "application/json", json.dumps(sent)
        self.send_response(reply.status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """Speaks Chat Completions and Gemini. `script` turns a request's text into a `Reply`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.lock = two_steps, threading.Lock()
        self.forget()

    def forget(self):
        self.requests, self.replies = [], []

    def next(self, text):
        reply = self.script(text)
        with self.lock:
            self.requests.append(json.loads(text))
            self.replies.append(reply)
            return reply, len(self.replies)


def of_kind(spans, *operations):
    found = [span for span in spans if span.attributes.get("gen_ai.operation.name") in operations]
    return sorted(found, key=lambda span: span.start_time)


def chats(spans):
    return of_kind(spans, "chat", "generate_content")


def tools(spans, *keys):
    """Each tool span's name, less Claude's prefix, and `keys`. DSPy's `submit` may have a span."""
    found = [span.attributes for span in of_kind(spans, "execute_tool")]
    rows = [(a["gen_ai.tool.name"].removeprefix("mcp__orders__"), *map(a.get, keys)) for a in found]
    return sorted((row for row in rows if row[0] != "submit"), key=str)


def tokens(spans):
    """Summed as a back end sums them: over every span, whatever its kind."""
    keys = ("input_tokens", "output_tokens", "cache_read.input_tokens")
    return tuple(sum(s.attributes.get(f"gen_ai.usage.{key}", 0) for s in spans) for key in keys)


def billed(replies):
    return tuple(sum(reply[column] for reply in replies) for column in range(3))


def roots(spans):
    ids = {span.context.span_id for span in spans}
    return [span for span in spans if span.parent is None or span.parent.span_id not in ids]


def birds(spans):
    text = "".join(span.to_json() for span in spans)
    return {bird for bird in BIRDS if bird in text}


def settled(tel, spans, calls):
    """Some libraries report from other threads, so a span, or its double, may come late."""
    tel.flush()
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        if len(chats(spans())) >= calls and not any(span.parent for span in roots(spans())):
            break
        time.sleep(0.02)
    time.sleep(0.1)
    return spans()


class Cases:
    """A library's class names its `module` and `integrations`, and has `run(tel, model)`."""

    answer = ANSWER
    replies = (ASKS, ANSWERS)

    @pytest.fixture
    def model(self):
        with Model() as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield server
            server.shutdown()

    @pytest.fixture(autouse=True)
    def only_loopback(self, monkeypatch):
        """A library that starts to look something up is stopped, and the test says so."""
        resolve, refused = socket.getaddrinfo, []

        def guarded(host, *args, **kwargs):
            if host not in ("127.0.0.1", b"127.0.0.1"):
                refused.append(host)
                raise socket.gaierror(f"{host} is not the scripted model")
            return resolve(host, *args, **kwargs)

        monkeypatch.setattr(socket, "getaddrinfo", guarded)
        yield
        assert not refused

    @pytest.fixture(autouse=True)
    def library(self, only_loopback):
        pytest.importorskip(self.module)

    @pytest.fixture
    def trace(self, recorded, model):
        def run(*integrations, **options):
            tel, spans = recorded(*(integrations or self.integrations), **options)
            self.run(tel, model)
            return settled(tel, spans, len(self.replies))

        return run

    def test_untraced(self, recorded, model):
        assert self.run(recorded()[0], model) == self.answer
        assert tuple(model.replies) == self.replies
        assert STATUS in str(model.requests[-1]) and FAILURE in str(model.requests[-1])

    def test_result_and_requests_are_as_untraced(self, recorded, model):
        untraced = self.run(recorded()[0], model), model.requests
        model.forget()
        assert (self.run(recorded(*self.integrations)[0], model), model.requests) == untraced

    def test_run_is_one_trace_that_ends_well(self, trace):
        spans = trace()
        assert len({span.context.trace_id for span in spans}) == 1
        (root,) = roots(spans)
        assert root.parent is None
        assert root.attributes["runspan.outcome"] == "done"
        assert root.attributes["runspan.usage.input_tokens"] == billed(self.replies)[0]

    def test_each_model_call_and_token_counts_once(self, trace):
        spans = trace()
        assert [tokens([span]) for span in chats(spans)] == [reply[:3] for reply in self.replies]
        assert tokens(spans) == billed(self.replies)
        assert all(span.attributes.get("gen_ai.request.model") for span in chats(spans))

    def test_tools_have_their_outcomes(self, trace):
        spans = trace()
        assert tools(spans, "runspan.outcome") == [("lookup", "done"), ("refund", "failed")]
        (failed,) = [span for span in of_kind(spans, "execute_tool") if not span.status.is_ok]
        assert failed.attributes["error.type"]
        assert all(span.status.is_ok for span in chats(spans))

    def test_tools_have_the_wires_call_ids(self, trace):
        assert tools(trace(), "gen_ai.tool.call.id") == [(name, id) for id, name, _ in CALLS]

    def test_content_leaves_with_both_switches_on(self, trace):
        assert birds(trace()) >= {"kestrel", "plover", "heron", "curlew"}

    def test_no_content_leaves_with_both_switches_off(self, trace):
        spans = trace(privacy=OFF)
        assert len(chats(spans)) == len(self.replies)
        assert birds(spans) == set()


class OverOpenAI(Cases):
    """The library calls the `openai` client, which a user may or may not trace as well."""

    def test_tokens_count_once_when_the_client_is_not_traced(self, trace):
        spans = trace(self.integrations[0])
        assert len(chats(spans)) == len(self.replies)
        assert tokens(spans) == billed(self.replies)


SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
OFFERED = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    for name in ("lookup", "refund")
]


def opening():
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
