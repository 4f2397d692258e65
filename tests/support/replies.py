"""Clients and frameworks on transports that answer with scripted replies."""

import asyncio
import json

import pytest
from opentelemetry.trace import StatusCode

HOST = "models.test"
HI = [{"role": "user", "content": "Hi"}]
COUNTS = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def call(name, call_id="c1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def completion(text="All done", finish="stop", top=None, **message):
    message = {"role": "assistant", "content": text, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    head = {"id": "r1", "object": "chat.completion", "created": 1, "model": "m"}
    return {**head, "choices": [choice], "usage": COUNTS, **(top or {})}


def calling(*calls):
    return completion(None, "tool_calls", tool_calls=list(calls))


def chunk(finish=None, top=None, **delta):
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
    head = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return {**head, "choices": [choice], **(top or {})}


def chunks(*deltas, finish="stop", **top):
    ending = [chunk(finish, top), chunk(top={"choices": [], "usage": COUNTS, **top})]
    return [*(chunk(**delta) for delta in deltas), *ending]


def response(*items, **top):
    text = {"type": "output_text", "text": "All done", "annotations": []}
    said = {"type": "message", "id": "m1", "role": "assistant", "content": [text]}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "tools": []}
    return {**head, "status": "completed", "output": [*items] or [said], "usage": usage, **top}


def message(*blocks, stop="end_turn", **usage):
    head = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "stop_reason": stop}
    content = [*blocks] or [{"type": "text", "text": "All done"}]
    return {**head, "content": content, "usage": {"input_tokens": 100, "output_tokens": 10} | usage}


def transport(replies, asynchronous=False):
    """An HTTP client that opens no socket, and gives the replies in order.

    A dict is a JSON body, a list is a stream, and a tuple is (status, headers, either of those).
    An async stream stalls for good at `...`.
    """
    httpx = pytest.importorskip("httpx2")
    waiting = list(replies)

    def frame(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    async def trickle(pieces):
        for piece in pieces:
            if piece is ...:
                await asyncio.Event().wait()
            yield piece

    def answer(request):
        reply = waiting.pop(0)
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
        if isinstance(body, list):
            kind, pieces = "text/event-stream", [e if e is ... else frame(e) for e in body]
        else:
            kind, pieces = "application/json", [json.dumps(body).encode()]
        content = trickle(pieces) if asynchronous else iter(pieces)
        return httpx.Response(status, headers={"content-type": kind, **headers}, content=content)

    client = httpx.AsyncClient if asynchronous else httpx.Client
    return client(transport=httpx.MockTransport(answer))


def openai_client(*replies, asynchronous=False, retries=0):
    openai = pytest.importorskip("openai")
    client = openai.AsyncOpenAI if asynchronous else openai.OpenAI
    wire = {"base_url": f"http://{HOST}/v1", "http_client": transport(replies, asynchronous)}
    return client(api_key="none", max_retries=retries, **wire)


def anthropic_client(*replies, asynchronous=False, retries=0):
    anthropic = pytest.importorskip("anthropic")
    client = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
    wire = {"base_url": f"http://{HOST}", "http_client": transport(replies, asynchronous)}
    return client(api_key="none", max_retries=retries, **wire)


def chat_openai(*replies, **options):
    wire = {"http_client": transport(replies), "http_async_client": transport(replies, True)}
    options = {"base_url": f"http://{HOST}/v1", "max_retries": 0, "stream_usage": True, **options}
    model = pytest.importorskip("langchain_openai").ChatOpenAI
    return model(model="m", api_key="none", **wire, **options)


def chat_anthropic(*replies):
    wire = {"http_client": transport(replies), "http_async_client": transport(replies, True)}
    model = pytest.importorskip("langchain_anthropic").ChatAnthropic
    return model(model="m", api_key="none", base_url=f"http://{HOST}", max_tokens=50, **wire)


def pydantic_model(*replies, name="m", provider=None):
    pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = openai_client(*replies, asynchronous=True)
    return OpenAIChatModel(name, provider=(provider or OpenAIProvider)(openai_client=client))


@pytest.fixture
def agents():
    """The OpenAI Agents SDK, with its own exporter off."""
    sdk = pytest.importorskip("agents")
    sdk.set_trace_processors([])
    return sdk


def sdk_agent(agents, *replies, responses=True, **options):
    model = agents.OpenAIResponsesModel if responses else agents.OpenAIChatCompletionsModel
    client = openai_client(*replies, asynchronous=True)
    return agents.Agent(**{"name": "helper", "model": model("m", client), **options})


def of(spans, scope):
    return [span for span in spans() if span.attributes.get("runspan.scope") == scope]


def one(spans, scope):
    found = of(spans, scope)
    assert len(found) == 1, f"{len(found)} {scope} spans among {[s.name for s in spans()]}"
    return found[0]


def root(spans):
    found = [span for span in spans() if span.parent is None]
    assert len(found) == 1, f"the roots are {[span.name for span in found]}"
    return found[0]


def outcome(span):
    return span.attributes["runspan.outcome"]


def failed(span):
    marks = span.status.status_code is StatusCode.ERROR and "error.type" in span.attributes
    return marks and outcome(span) == "failed"


def billed(spans, *kinds):
    """What a back end gets when it sums the trace."""
    keys = [f"gen_ai.usage.{kind}_tokens" for kind in kinds or ("input", "output")]
    return [sum(span.attributes.get(key, 0) for span in spans()) for key in keys]


def parts(span, side="output"):
    messages = json.loads(span.attributes.get(f"gen_ai.{side}.messages", "[]"))
    return [part for each in messages for part in each["parts"]]


def texts(span, side="output", kind="text"):
    return [part.get("content") for part in parts(span, side) if part["type"] == kind]


def response_events(whole):
    opening = {**whole, "status": "in_progress", "output": [], "usage": None}
    return [
        {"type": "response.created", "response": opening},
        {"type": "response.completed", "response": whole},
    ]


def function_call(name, call_id="c1", **arguments):
    named = {"type": "function_call", "call_id": call_id, "name": name}
    return {**named, "arguments": json.dumps(arguments)}


def weather(city: str) -> str:
    """Gives the weather."""
    return f"sunny in {city}"
