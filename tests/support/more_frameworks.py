"""The agent of `frameworks.py` on the other libraries. None of these waits for approval.

LiteLLM and MCP have no agent of their own, so the loop is the application's, with its scopes.
"""

import asyncio
import contextlib
import functools
import json
import os

import pytest

QUESTION = [{"role": "user", "content": "Help"}]
NAME = "gpt-4o-mini"  # LlamaIndex and CrewAI offer tools only to a model that they know.


def where():
    return {"api_base": os.environ["OPENAI_BASE_URL"], "api_key": "dummy"}


def result_of(call, text):
    return {"role": "tool", "tool_call_id": call.id, "content": text}


async def read(chunks, whole, is_output=lambda chunk: True):
    seen = []
    async for chunk in chunks:
        seen.append(chunk)
        if not whole and is_output(chunk):
            break
    return seen


class LiteLLM:
    stops_as = ("cancelled", "done")  # The application's scope ends well when it leaves a stream.

    def __init__(self, tool, tel):
        self.sdk, self.tel, self.tool = pytest.importorskip("litellm"), tel, tel.tool(tool)
        self.options = {"model": "openai/m", "max_retries": 0, **where()}

    def run_sync(self):
        with self.tel.dispatch("helper"):
            messages = list(QUESTION)
            while True:
                said = self.sdk.completion(messages=messages, **self.options).choices[0].message
                if not said.tool_calls:
                    return said.content
                messages += [said, *map(self._use, said.tool_calls)]

    def _use(self, call):
        return result_of(call, self.tool(**json.loads(call.function.arguments)))

    async def _ask(self, messages):
        return await self.sdk.acompletion(messages=messages, **self.options)

    async def run(self, ask=None):
        with self.tel.dispatch("helper"):
            messages = list(QUESTION)
            while (said := (await (ask or self._ask)(messages)).choices[0].message).tool_calls:
                messages += [said, await asyncio.to_thread(self._use, said.tool_calls[0])]
            return said.content

    async def stream(self, whole):
        async def ask(messages):
            streamed = {"stream": True, "stream_options": {"include_usage": True}}
            chunks = await self.sdk.acompletion(messages=messages, **streamed, **self.options)
            async with contextlib.aclosing(chunks):
                return self.sdk.stream_chunk_builder(await read(chunks, whole))

        await self.run(ask)


class MCP:
    modes = ("async",)
    needs_client = True

    def __init__(self, tool, tel):
        servers = pytest.importorskip("mcp.server.mcpserver")
        self.server, self.tel = servers.MCPServer("orders", log_level="CRITICAL"), tel
        self.server.tool()(tool)

    async def run(self):
        from mcp import Client
        from openai import AsyncOpenAI

        with self.tel.dispatch("helper"):
            async with Client(self.server) as session, AsyncOpenAI(max_retries=0) as client:
                messages = list(QUESTION)
                while True:
                    reply = await client.chat.completions.create(model="m", messages=messages)
                    if not (said := reply.choices[0].message).tool_calls:
                        return said.content
                    (call,) = said.tool_calls
                    given = json.loads(call.function.arguments)
                    result = await session.call_tool(call.function.name, given)
                    messages += [said, result_of(call, result.content[0].text)]


class ClaudeAgentSDK:
    """`run` is one query, and `stream` is a client that stays connected."""

    modes = ("async", "streamed")
    is_a_program = True  # It runs ahead of its reader, and does not say which call failed.

    def __init__(self, tool, tel):
        self.sdk = pytest.importorskip("claude_agent_sdk")
        from support.claude_process import ClaudeProcess

        self.process = lambda: ClaudeProcess([tool])

    def _answer(self, messages):
        if getattr(messages[-1], "is_error", False):
            raise RuntimeError(messages[-1].result)
        return getattr(messages[-1], "result", None)

    async def run(self):
        with self.process() as process:
            messages = self.sdk.query(prompt="Help", transport=process)
            return self._answer(await read(messages, whole=True))

    async def stream(self, whole):
        is_reply = self.sdk.AssistantMessage.__instancecheck__
        process = self.process()
        async with self.sdk.ClaudeSDKClient(transport=process) as client:
            with process:
                await client.query("Help")
                self._answer(await read(client.receive_response(), whole, is_reply))


class LlamaIndex:
    modes = ("async", "streamed")

    def __init__(self, tool, tel):
        self.llms, self.tool = pytest.importorskip("llama_index.llms.openai"), tool

    @contextlib.asynccontextmanager
    async def _started(self, streaming):
        from llama_index.core.agent.workflow import FunctionAgent

        usage = {"stream_options": {"include_usage": True}} if streaming else {}
        llm = self.llms.OpenAI(NAME, max_retries=0, additional_kwargs=usage, **where())
        agent = FunctionAgent(name="helper", llm=llm, tools=[self.tool], streaming=streaming)
        handler = agent.run("Help")
        try:
            yield handler
        finally:
            if not handler.is_done():
                await handler.cancel_run()

    async def run(self):
        async with self._started(streaming=False) as handler:
            return str(await asyncio.shield(handler))

    async def stream(self, whole):
        async with self._started(streaming=True) as handler:
            await read(handler.stream_events(), whole, lambda event: hasattr(event, "delta"))
            if whole:
                await handler


class CrewAI:
    def __init__(self, tool, tel):
        self.sdk, self.tool = pytest.importorskip("crewai"), tool

    def _crew(self, stream=False):
        from crewai.tools import tool

        llm = self.sdk.LLM(f"openai/{NAME}", max_retries=0, stream=stream, **where())
        agent = self.sdk.Agent(
            role="helper",
            goal="Help",
            backstory="Helps",
            llm=llm,
            tools=[tool(self.tool)],
            max_retry_limit=0,
        )
        task = self.sdk.Task(description="Help", expected_output="An answer", agent=agent)
        return self.sdk.Crew(name="desk", agents=[agent], tasks=[task], stream=stream)

    def run_sync(self):
        return self._crew().kickoff().raw

    async def run(self):
        return (await self._crew().akickoff()).raw

    async def stream(self, whole):
        async with await self._crew(stream=True).akickoff() as chunks:
            await read(chunks, whole)


class DSPy:
    """Its agent answers by calling the tool `submit`."""

    stops_as = ("cancelled", "done")  # Its program may run to the end after the reader has left.
    answer = [("c2", "submit", {"answer": "word " * 50})]

    def __init__(self, tool, tel):
        self.sdk = sdk = pytest.importorskip("dspy")

        @functools.wraps(tool)
        async def in_a_thread(**given):
            return await asyncio.to_thread(tool, **given)

        self.agent = sdk.ReAct("question -> answer", tools=[tool])
        self.async_agent = sdk.ReAct("question -> answer", tools=[in_a_thread])
        self.settings = {
            "lm": sdk.LM("openai/m", model_type="chat", cache=False, num_retries=0, **where()),
            "adapter": sdk.ChatAdapter(use_native_function_calling=True),
        }

    def run_sync(self):
        with self.sdk.context(**self.settings):
            return self.agent(question="Help").answer

    async def run(self):
        with self.sdk.context(**self.settings):
            return (await self.async_agent.acall(question="Help")).answer

    async def stream(self, whole):
        with self.sdk.context(**self.settings):
            program = self.sdk.streamify(self.async_agent, is_async_program=True)
            async with contextlib.aclosing(program(question="Help")) as chunks:
                await read(chunks, whole)


MORE_FRAMEWORKS = {
    "litellm": LiteLLM,
    "mcp": MCP,
    "claude_agent_sdk": ClaudeAgentSDK,
    "llama_index": LlamaIndex,
    "crewai": CrewAI,
    "dspy": DSPy,
}
