"""A run for every library: `lookup` works, `refund` fails, and the model answers."""

import socket
import time

import pytest

import runspan
from support.models import FAILURE, ModelServer, Said

# Each piece of content holds a bird, and nothing else does.
SYSTEM = "Sign every answer as Wagtail."
QUESTION = "Find the kestrel order and refund it."
ORDER = "plover-41"
STATUS = "shipped by heron"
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


CALLS = (
    ("call_works", "lookup", {"order_id": ORDER}),
    ("call_fails", "refund", {"order_id": ORDER}),
)
ASKS = Said(input=101, output=13, calls=CALLS)
ANSWERS = Said(input=211, output=29, cached=64, text=ANSWER)


def two_steps(request):
    return ANSWERS if "call_works" in request else ASKS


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
        with ModelServer(two_steps) as server:
            yield server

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
