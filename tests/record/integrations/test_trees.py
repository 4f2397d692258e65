"""Each piece of a framework's run is in its place, with its labels."""

import asyncio
import contextlib
import json

import pytest
from opentelemetry import context
from support.replies import (
    HI,
    anthropic_client,
    billed,
    call,
    calling,
    chat_openai,
    completion,
    function_call,
    message,
    one,
    openai_client,
    pydantic_model,
    response,
    root,
    sdk_agent,
    texts,
    weather,
)


@contextlib.contextmanager
def suppressed():
    """What `opentelemetry.instrumentation.utils.suppress_instrumentation` does."""
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)


@pytest.fixture
def instrument(recorded):
    """`spans = instrument("langgraph", metadata=[...])`, for the options of `tel.instrument`."""
    handles = []

    def build(*names, **options):
        tel, spans = recorded()
        handles.append(tel.instrument(*names, **options))
        return spans

    yield build
    for handle in handles:
        handle.uninstrument()


def above(spans, span):
    """The names of a span's ancestors, nearest first."""
    known = {each.context.span_id: each for each in spans()}
    parent = known.get(span.parent.span_id) if span.parent else None
    return [parent.name, *above(spans, parent)] if parent else []


def test_client_call_inside_a_runnable_lambda_is_under_its_chain(recorded):
    _, spans = recorded("langgraph", "openai")
    from langchain_core.runnables import RunnableLambda

    client = openai_client(completion())

    def ask(question):
        return client.chat.completions.create(model="m", messages=HI).id

    RunnableLambda(ask).invoke("Hi")
    assert root(spans).name == "invoke_workflow ask"
    assert root(spans).attributes["runspan.usage.input_tokens"] == 100


def test_langgraph_task_function_is_a_task_around_its_work(recorded):
    tel, spans = recorded("langgraph")
    from langgraph.func import entrypoint, task

    @task
    def fetch(city):
        with tel.operation("cache.read"):
            return city

    @entrypoint()
    def trip(city):
        return fetch(city).result()

    trip.invoke("Oslo")
    assert above(spans, one(spans, "operation"))[0] == "task fetch"
    assert root(spans)


def test_anthropics_tool_runner_has_a_span_for_each_tool_call(recorded):
    tel, spans = recorded("anthropic")
    from anthropic import beta_tool

    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
    runner = anthropic_client(message(use, stop="tool_use"), message()).beta.messages.tool_runner
    with tel.workflow("trip"):
        runner(model="m", max_tokens=50, messages=HI, tools=[beta_tool(weather)]).until_done()
    tool = one(spans, "tool")
    assert (tool.name, tool.attributes["gen_ai.tool.call.id"]) == ("execute_tool weather", "c1")
    assert json.loads(tool.attributes["gen_ai.tool.call.arguments"]) == {"city": "Oslo"}
    assert (root(spans).name, billed(spans)) == ("invoke_workflow trip", [200, 20])


def test_pydantic_ai_output_function_is_a_tool_around_its_work(recorded):
    tel, spans = recorded("pydantic_ai")
    from pydantic_ai import Agent, ToolOutput

    def save(city: str) -> str:
        with tel.operation("db.write"):
            return city

    model = pydantic_model(calling(call("save", city="Oslo")))
    asyncio.run(Agent(model, output_type=ToolOutput(save, name="save")).run("Hi"))
    assert above(spans, one(spans, "operation"))[0] == "execute_tool save"


def test_agents_tool_has_its_description(agents, recorded):
    _, spans = recorded("openai_agents")
    replies = calling(call("weather", city="Oslo")), completion()
    agent = sdk_agent(agents, *replies, responses=False, tools=[agents.function_tool(weather)])
    asyncio.run(agents.Runner.run(agent, "Hi"))
    assert one(spans, "tool").attributes.get("gen_ai.tool.description") == "Gives the weather."


def test_suppressed_client_call_leaves_no_span(recorded):
    _, spans = recorded("openai")
    client = openai_client(completion(), completion())
    with suppressed():
        client.chat.completions.create(model="hidden", messages=HI)
    client.chat.completions.create(model="shown", messages=HI)
    assert [span.name for span in spans()] == ["chat shown"]


def test_suppressed_framework_run_leaves_no_span(recorded):
    _, spans = recorded("langgraph", "openai")
    agent = pytest.importorskip("langchain.agents").create_agent(chat_openai(completion()))
    with suppressed():
        agent.invoke({"messages": HI})
    assert [span.name for span in spans()] == []


def test_agents_root_has_the_runs_question_and_answer(agents, recorded):
    _, spans = recorded("openai_agents")
    replies = response(function_call("weather", city="Oslo")), response()
    agent = sdk_agent(agents, *replies, tools=[agents.function_tool(weather)])
    asyncio.run(agents.Runner.run(agent, "Plan my trip"))
    assert (texts(root(spans), "input"), texts(root(spans))) == (["Plan my trip"], ["All done"])


def test_named_langgraph_metadata_labels_every_span_and_the_rest_stays_in(instrument):
    agent = pytest.importorskip("langchain.agents").create_agent(chat_openai(completion()))
    spans = instrument("langgraph", metadata=["plan"])
    agent.invoke({"messages": HI}, {"metadata": {"plan": "pro", "note": "unlisted"}})
    assert {span.attributes.get("plan") for span in spans()} == {"pro"}
    assert "unlisted" not in str([dict(span.attributes) for span in spans()])


def test_named_agents_metadata_labels_every_span_and_the_rest_stays_in(agents, instrument):
    spans = instrument("openai_agents", metadata=["plan"])
    config = agents.RunConfig(trace_metadata={"plan": "pro", "note": "unlisted"})
    asyncio.run(agents.Runner.run(sdk_agent(agents, response()), "Hi", run_config=config))
    assert {span.attributes.get("plan") for span in spans()} == {"pro"}
    assert "unlisted" not in str([dict(span.attributes) for span in spans()])


def test_langgraph_tags_are_on_the_root(recorded):
    _, spans = recorded("langgraph")
    agent = pytest.importorskip("langchain.agents").create_agent(chat_openai(completion()))
    agent.invoke({"messages": HI}, {"tags": ["beta", "eu"]})
    assert sorted(root(spans).attributes.get("runspan.tags", ())) == ["beta", "eu"]
