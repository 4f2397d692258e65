"""A hand-written agent loop with parallel tools and a retry. The model is scripted."""

import asyncio

from runspan import Privacy, Telemetry, Usage, events, export

privacy = Privacy(content=True, tool_content=True)
provider = export.provider("file", path="trace.otlp.json", service_name="shop", privacy=privacy)
tel = Telemetry(provider, privacy=privacy)

CALLS = [
    {"type": "tool_use", "id": "call_1", "name": "find_order", "input": {"order": "A-1"}},
    {"type": "tool_use", "id": "call_2", "name": "read_policy", "input": {"topic": "refunds"}},
]
REPLIES = [TimeoutError("the model took too long"), CALLS, "Order A-1 can be refunded."]


async def ask_model(messages):
    with tel.chat("scripted-1", provider="anthropic", input=messages) as chat:
        await asyncio.sleep(0.02)
        if isinstance(content := REPLIES.pop(0), Exception):
            raise content
        reply = {"role": "assistant", "content": content}
        chat.record(output=reply, usage=Usage(input=400 * len(messages), output=40))
        return reply


async def run_tool(call):
    with tel.tool(call["name"], call_id=call["id"], input=call["input"]) as tool:
        await asyncio.sleep(0.01)
        tool.record(output=(result := {"found": True}))
        return {"type": "tool_result", "tool_use_id": call["id"], "content": result}


@tel.dispatch("helper")
async def agent(question):
    messages = [{"role": "user", "content": question}]
    while True:
        with tel.turn():
            reply = await ask_model(messages)
            if isinstance(reply["content"], str):
                return reply["content"]
            results = await asyncio.gather(*map(run_tool, reply["content"]))
            messages += [reply, {"role": "user", "content": results}]


async def main():
    with tel.workflow("support", session="chat-42"), tel.task("answer"):
        for number in (1, 2):
            try:
                with tel.attempt():
                    return await agent("Can I get a refund for order A-1?")
            except TimeoutError:
                tel.note(events.Retry(attempt=number + 1, error_type="TimeoutError"))
    return None


print(asyncio.run(main()))
tel.close()
