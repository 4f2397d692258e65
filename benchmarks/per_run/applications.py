"""One agent in each framework. Each function here returns a function that makes one run."""

import asyncio
import time

from benchmarks.per_run.model import (
    DEFINED,
    MODEL,
    SYSTEM,
    chat_reply,
    http_client,
    pooled,
    responses_reply,
    results,
    tools,
)


def openai_app(callbacks):
    import openai

    create = openai.OpenAI(**MODEL, http_client=http_client(False)).chat.completions.create
    offered = [{"type": "function", "function": each} for each in DEFINED]

    def run(question, stream):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        if stream:
            options = {"stream": True, "stream_options": {"include_usage": True}}
            assert (
                sum(1 for _ in create(model="gpt-4o-mini", messages=messages, **options)) > stream
            )
            return
        while (
            said := create(model="gpt-4o-mini", messages=messages, tools=offered).choices[0].message
        ).tool_calls:
            messages.append(said.model_dump(exclude_none=True))
            messages.append(
                {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": results.pop()}
            )

    return run


def openai_agents_app(callbacks):
    import agents
    import openai

    model = agents.OpenAIResponsesModel(
        "gpt-4o-mini", openai.AsyncOpenAI(**MODEL, http_client=http_client(True))
    )
    agent = agents.Agent(
        name="helper",
        instructions=SYSTEM,
        model=model,
        tools=[*map(agents.function_tool, tools(True))],
    )
    loop = asyncio.new_event_loop()
    return lambda question, _: loop.run_until_complete(
        agents.Runner.run(agent, question, max_turns=50)
    )


def pydantic_ai_app(callbacks):
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(
        openai_client=openai.AsyncOpenAI(**MODEL, http_client=http_client(True))
    )
    model = OpenAIResponsesModel("gpt-4o-mini", provider=provider)
    agent, loop = (
        Agent(model, name="helper", instructions=SYSTEM, tools=tools(True)),
        asyncio.new_event_loop(),
    )
    return lambda question, _: loop.run_until_complete(agent.run(question))


def langgraph_app(callbacks):
    from langchain.agents import create_agent
    from langchain_core.runnables.config import ContextThreadPoolExecutor
    from langchain_openai import ChatOpenAI

    def timed(function, *args, **kwargs):
        start = time.thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            pooled[0] += time.thread_time() - start

    submit = ContextThreadPoolExecutor.submit
    ContextThreadPoolExecutor.submit = lambda pool, *args, **kwargs: submit(
        pool, timed, *args, **kwargs
    )
    model = ChatOpenAI(model="gpt-4o-mini", **MODEL, http_client=http_client(False))
    agent = create_agent(model, tools(False), system_prompt=SYSTEM, name="helper")
    config = {"recursion_limit": 200, "callbacks": callbacks}
    return lambda question, _: agent.invoke(
        {"messages": [{"role": "user", "content": question}]}, config
    )


# name: (application, the model's API, modules to import once for all)
FRAMEWORKS = {
    "openai": (openai_app, chat_reply, []),
    "openai_agents": (openai_agents_app, responses_reply, ["agents"]),
    "pydantic_ai": (pydantic_ai_app, responses_reply, ["pydantic_ai.models.openai"]),
    "langgraph": (langgraph_app, chat_reply, ["langchain.agents", "langchain_openai"]),
}
