"""LlamaIndex, traced by runspan and by OpenInference at once."""

import asyncio

import pytest
from support.judged import runs


def test_a_llama_index_agent_beside_openinference_has_each_token_once(recorded, model):
    other = pytest.importorskip("openinference.instrumentation.llama_index")
    client = pytest.importorskip("llama_index.llms.openai").OpenAI
    from llama_index.core.agent.workflow import FunctionAgent

    async def main():
        llm = client("gpt-4o-mini", api_key="none", api_base=model.url)
        await FunctionAgent(llm=llm, tools=[]).run("When did it leave?")

    tel, spans = recorded("llama_index", "openai")
    other.LlamaIndexInstrumentor().instrument(tracer_provider=tel.tracer_provider)
    try:
        asyncio.run(main())
    finally:
        other.LlamaIndexInstrumentor().uninstrument()
    assert [(run.usage.input, run.usage.output) for run in runs(spans())] == [(100, 10)]
