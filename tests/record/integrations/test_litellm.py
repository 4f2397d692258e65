"""One small run on LiteLLM."""

import json

from support.refund_run import (
    MODEL,
    OFFERED,
    OverOpenAI,
    lookup,
    opening,
    refund,
)


class TestLiteLLM(OverOpenAI):
    """LiteLLM runs no tools, so the loop and its scopes are the user's."""

    module, integrations = "litellm", ("litellm", "openai")

    def run(self, tel, model):
        import litellm

        messages, where = opening(), {"api_base": model.url, "api_key": "unused"}
        with tel.dispatch("support"):
            while True:
                reply = litellm.completion(f"openai/{MODEL}", messages, tools=OFFERED, **where)
                message = reply.choices[0].message
                if not message.tool_calls:
                    return message.content
                messages.append(message)
                for call in message.tool_calls:
                    name, given = call.function.name, json.loads(call.function.arguments)
                    try:
                        with tel.tool(name, call_id=call.id, input=given) as tool:
                            text = {"lookup": lookup, "refund": refund}[name](**given)
                            tool.record(output=text)
                    except PermissionError as error:
                        text = str(error)
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
