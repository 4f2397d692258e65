"""One agent, built on each framework with the real OpenAI client.

`run` returns the answer or, if the tool `refund` waits for approval, a function that gives it.
"""

import contextlib
import uuid

import pytest


class OpenAIAgents:
    def __init__(self, *tools, responses=True, **options):
        self.sdk = sdk = pytest.importorskip("agents")
        from openai import AsyncOpenAI

        sdk.set_trace_processors([])
        kind = sdk.OpenAIResponsesModel if responses else sdk.OpenAIChatCompletionsModel
        wrapped = [sdk.function_tool(t, needs_approval=t.__name__ == "refund") for t in tools]
        options = {"name": "helper", "model": kind("m", AsyncOpenAI()), **options}
        self.agent = sdk.Agent(tools=wrapped, **options)

    async def run(self, given="Help"):
        result = await self.sdk.Runner.run(self.agent, given)

        def decide(approved):
            state = result.to_state()
            (state.approve if approved else state.reject)(result.interruptions[0])
            return self.run(state)

        return decide if result.interruptions else result.final_output

    def run_sync(self):
        return self.sdk.Runner.run_sync(self.agent, "Help").final_output

    async def stream(self, whole):
        result = self.sdk.Runner.run_streamed(self.agent, "Help")
        async for event in result.stream_events():
            if not whole and event.type == "raw_response_event":
                result.cancel()


class LangGraph:
    def __init__(self, *tools):
        agents = pytest.importorskip("langchain.agents")
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import interrupt

        def refund() -> str:
            """Refunds."""
            return interrupt("Sure?")

        tools = [refund if tool.__name__ == "refund" else tool for tool in tools]
        model = ChatOpenAI(model="m", stream_usage=True)
        self.agent = agents.create_agent(model, tools, name="helper", checkpointer=InMemorySaver())
        self.config = {"configurable": {"thread_id": str(uuid.uuid4())}}

    async def run(self, given=None):
        from langgraph.types import Command

        state = await self.agent.ainvoke(given or {"messages": [("user", "Help")]}, self.config)
        if "__interrupt__" in state:
            return lambda approved: self.run(Command(resume=str(approved)))
        return state["messages"][-1].content

    def run_sync(self):
        return self.agent.invoke({"messages": ["Help"]}, self.config)["messages"][-1].content

    async def stream(self, whole):
        chunks = self.agent.astream({"messages": ["Help"]}, self.config, stream_mode="messages")
        async with contextlib.aclosing(chunks):
            async for _ in chunks:
                if not whole:
                    break


class PydanticAI:
    def __init__(self, *tools):
        self.sdk = sdk = pytest.importorskip("pydantic_ai")
        wrapped = [sdk.Tool(tool, requires_approval=tool.__name__ == "refund") for tool in tools]
        outputs = [str, sdk.DeferredToolRequests]
        self.agent = sdk.Agent("openai-chat:m", name="helper", tools=wrapped, output_type=outputs)

    async def run(self, given="Help", **more):
        result = await self.agent.run(given, **more)

        def decide(approved):
            verdicts = {result.output.approvals[0].tool_call_id: approved}
            results = self.sdk.DeferredToolResults(approvals=verdicts)
            return self.run(
                None, message_history=result.all_messages(), deferred_tool_results=results
            )

        return result.output if isinstance(result.output, str) else decide

    def run_sync(self):
        return self.agent.run_sync("Help").output

    async def stream(self, whole):
        async with self.agent.run_stream("Help") as result:
            async for _ in result.stream_text(delta=True, debounce_by=None):
                if not whole:
                    break


FRAMEWORKS = {"openai_agents": OpenAIAgents, "langgraph": LangGraph, "pydantic_ai": PydanticAI}
