"""The Agents SDK's own switches and processors, and its tools' exceptions."""

import asyncio
import json
from unittest import mock

import pytest
import wrapt
from support.replies import billed, call, calling, completion, one

HOST = "models.test"


def http(*replies, asynchronous=False):
    """An HTTP client that opens no socket. A dict is a JSON body, and a list is a stream."""
    httpx = pytest.importorskip("httpx2")
    waiting = list(replies)

    def answer(request):
        if isinstance(reply := waiting.pop(0), dict):
            return httpx.Response(200, json=reply)
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, text=events)

    client = httpx.AsyncClient if asynchronous else httpx.Client
    return client(transport=httpx.MockTransport(answer))


def async_openai(*replies):
    wire = {"base_url": f"http://{HOST}/v1", "http_client": http(*replies, asynchronous=True)}
    return pytest.importorskip("openai").AsyncOpenAI(api_key="none", max_retries=0, **wire)


def run_sdk_agent(function):
    """An OpenAI agent calls this one tool, and then answers."""
    agents = pytest.importorskip("agents")
    agents.set_trace_processors([])
    client = async_openai(calling(call(function.__name__)), completion())
    model = agents.OpenAIChatCompletionsModel("m", client)
    agent = agents.Agent(name="clerk", model=model, tools=[agents.function_tool(function)])
    asyncio.run(agents.Runner.run(agent, "How many pens?"))


def test_openai_agents_tool_that_raises_has_its_exceptions_type(recorded):
    _, spans = recorded("openai_agents")

    def stock() -> str:
        raise LookupError("no such shelf")

    run_sdk_agent(stock)
    assert "LookupError" in one(spans, "tool").attributes["error.type"]


def test_turning_off_the_agents_sdk_s_uploads_does_not_turn_off_runspan(recorded):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)
    try:
        _, spans = recorded("openai_agents")

        def stock() -> str:
            return "four left"

        run_sdk_agent(stock)
    finally:
        agents.set_tracing_disabled(False)
    assert one(spans, "dispatch").name == "invoke_agent clerk"
    assert billed(spans) == [200, 20]


def test_agents_sdk_run_works_where_another_tracer_wraps_the_current_trace(recorded, monkeypatch):
    tracing = pytest.importorskip("agents.tracing")

    class Wrapped(wrapt.ObjectProxy):
        __hash__ = None  # Logfire's wrapper is a dataclass.

    _, spans = recorded("openai_agents")
    current = tracing.get_current_trace
    monkeypatch.setattr(tracing, "get_current_trace", lambda: current() and Wrapped(current()))

    def stock() -> str:
        return "four left"

    run_sdk_agent(stock)
    assert billed(spans) == [200, 20]


def test_disabled_agents_sdk_gives_its_other_processors_nothing(recorded):
    agents = pytest.importorskip("agents")
    _, spans = recorded("openai_agents")
    uploader = mock.create_autospec(agents.tracing.TracingProcessor, instance=True)
    agents.set_trace_processors([uploader])
    agents.set_tracing_disabled(True)
    try:
        with agents.trace("kept"):
            agents.set_tracing_disabled(False)
            with agents.custom_span("step"):
                pass
        with agents.trace("private", disabled=True), agents.custom_span("secret"):
            pass
    finally:
        agents.set_tracing_disabled(False)
        agents.set_trace_processors([])
    assert [span.name for span in spans()] == ["step", "invoke_workflow kept"]
    assert uploader.method_calls == []
