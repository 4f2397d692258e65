"""One small run on LlamaIndex."""

import asyncio

from support.refund_run import (
    MODEL,
    QUESTION,
    SYSTEM,
    OverOpenAI,
    lookup,
    refund,
)


def llama_model(model):
    from llama_index.llms.openai import OpenAI

    return OpenAI(MODEL, api_base=model.url, api_key="unused", max_retries=0)


class TestLlamaIndex(OverOpenAI):
    module, integrations = "llama_index.llms.openai", ("llama_index", "openai")

    def run(self, tel, model):
        from llama_index.core.agent.workflow import FunctionAgent

        async def main():
            agent = FunctionAgent(
                name="support",
                llm=llama_model(model),
                tools=[lookup, refund],
                system_prompt=SYSTEM,
                streaming=False,
            )
            return str(await agent.run(QUESTION))

        answer = asyncio.run(main())
        # The tools run side by side, and their results are sent in the order that they finish.
        model.requests[-1]["messages"].sort(key=lambda message: message.get("tool_call_id", ""))
        return answer
