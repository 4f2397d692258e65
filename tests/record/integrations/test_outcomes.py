"""An outcome is what happened, also where the library raises nothing."""

import asyncio

import pytest
from support.replies import (
    HI,
    call,
    calling,
    chat_openai,
    chunk,
    completion,
    failed,
    function_call,
    of,
    one,
    openai_client,
    outcome,
    pydantic_model,
    response,
    response_events,
    root,
    sdk_agent,
    texts,
    weather,
)


def run_streamed(agents, agent, **options):
    async def main():
        async for _ in agents.Runner.run_streamed(agent, "Hi", **options).stream_events():
            pass

    asyncio.run(main())


def mcp_server(agents, name, result):
    """An MCP server of one tool, which always gives `result`."""
    types = pytest.importorskip("mcp.types")
    from agents.mcp import MCPServer

    class Server(MCPServer):
        name = "files"

        async def list_tools(self, *args, **kwargs):
            return [types.Tool.model_validate({"name": name, "inputSchema": {"type": "object"}})]

        async def call_tool(self, *args, **kwargs):
            return types.CallToolResult.model_validate(result)

        async def connect(self, *args, **kwargs):
            pass

        cleanup = list_prompts = get_prompt = connect

    return Server()


def test_streamed_agents_run_that_exceeds_its_turns_is_failed(agents, recorded):
    _, spans = recorded("openai_agents")
    asks = [response_events(response(function_call("weather", c, city="Oslo"))) for c in "ab"]
    agent = sdk_agent(agents, *asks, tools=[agents.function_tool(weather)])
    with pytest.raises(agents.MaxTurnsExceeded):
        run_streamed(agents, agent, max_turns=1)
    assert failed(root(spans)), outcome(root(spans))
    assert root(spans).attributes["runspan.outcome.reason"] == "max_attempts"


def test_mcp_result_marked_as_an_error_is_a_failed_tool(agents, recorded):
    _, spans = recorded("openai_agents")
    result = {"content": [{"type": "text", "text": "no such file"}], "isError": True}
    server = mcp_server(agents, "read", result)
    agent = sdk_agent(agents, response(function_call("read")), response(), mcp_servers=[server])
    asyncio.run(agents.Runner.run(agent, "Hi"))
    assert failed(one(spans, "tool")), outcome(one(spans, "tool"))
    assert outcome(root(spans)) == "done"


def test_command_that_holds_an_error_message_is_a_failed_tool(recorded):
    _, spans = recorded("langgraph")
    from langchain_core.messages import ToolMessage
    from langgraph.types import Command

    def book() -> Command:
        """Books a seat."""
        refusal = ToolMessage("sold out", tool_call_id="c1", status="error")
        return Command(update={"messages": [refusal]})

    model = chat_openai(calling(call("book")), completion())
    pytest.importorskip("langchain.agents").create_agent(model, [book]).invoke({"messages": HI})
    assert failed(one(spans, "tool")), outcome(one(spans, "tool"))


def test_call_to_a_tool_that_does_not_exist_is_a_failed_tool(recorded):
    _, spans = recorded("pydantic_ai")
    from pydantic_ai import Agent

    model = pydantic_model(calling(call("forecast", city="Oslo")), completion())
    asyncio.run(Agent(model, tools=[weather]).run("Hi"))
    tool = one(spans, "tool")
    assert (tool.name, tool.attributes["gen_ai.tool.call.id"]) == ("execute_tool forecast", "c1")
    assert failed(tool), outcome(tool)
    assert outcome(root(spans)) == "done"


def test_error_in_the_body_of_a_200_is_a_failed_chat(recorded):
    _, spans = recorded("openai")
    client = openai_client({"error": {"code": 502, "message": "the upstream model is down"}})
    client.chat.completions.create(model="m", messages=HI)
    assert failed(one(spans, "chat")), outcome(one(spans, "chat"))


def test_stream_that_the_server_cuts_short_is_a_failed_chat(recorded):
    """It ends with no finish reason, no usage and no `[DONE]`."""
    _, spans = recorded("openai")
    client = openai_client([chunk(content="The answer "), chunk(content="is")])
    list(client.chat.completions.create(model="m", messages=HI, stream=True))
    assert failed(one(spans, "chat")), outcome(one(spans, "chat"))
    assert texts(one(spans, "chat")) == ["The answer is"]


def test_tool_call_that_a_person_rejects_is_a_rejected_tool(recorded):
    _, spans = recorded("langgraph")
    create_agent = pytest.importorskip("langchain.agents").create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    model = chat_openai(calling(call("weather", city="Oslo")), completion())
    review = HumanInTheLoopMiddleware({"weather": True})
    agent = create_agent(model, [weather], middleware=[review], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t1"}}
    agent.invoke({"messages": HI}, config)
    agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), config)
    ended = [span for span in of(spans, "tool") if outcome(span) != "paused"]
    assert [(s.name, s.attributes["gen_ai.tool.call.id"], outcome(s)) for s in ended] == [
        ("execute_tool weather", "c1", "rejected")
    ]
    assert not any(map(failed, spans()))


def test_cancelled_retriever_ends_as_cancelled(recorded):
    _, spans = recorded("langgraph")
    from langchain_core.retrievers import BaseRetriever

    async def main():
        started = asyncio.Event()

        class Slow(BaseRetriever):
            def _get_relevant_documents(self, query):
                return []

            async def _aget_relevant_documents(self, query):
                started.set()
                await asyncio.Event().wait()

        search = asyncio.create_task(Slow().ainvoke("tides"))
        await started.wait()
        search.cancel()
        await asyncio.wait([search])
        await asyncio.sleep(0.05)

    asyncio.run(main())
    assert outcome(one(spans, "retrieval")) == "cancelled"
