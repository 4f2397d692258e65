"""Strands' own spans nest under a workflow, obey one privacy policy, and are scored late."""

from opentelemetry import trace
from strands import Agent, tool
from strands.models import Model

from runspan import Privacy, Telemetry, evaluators, export

privacy = Privacy(content=True)  # Prompts and answers leave. Tools' values do not.
provider = export.provider("file", path="trace.otlp.json", service_name="shop", privacy=privacy)
trace.set_tracer_provider(provider)  # Strands traces on the global provider.


@tool
def find_order(order: str) -> str:
    """Finds an order."""
    return "Sent to 12 Private Lane"


class ScriptedModel(Model):
    update_config = structured_output = None

    def get_config(self):
        return {"model_id": "scripted-1"}

    async def stream(self, messages, *arguments, **options):
        calling = len(messages) == 1
        start = {"toolUse": {"toolUseId": "call_1", "name": "find_order"}} if calling else {}
        delta = {"toolUse": {"input": '{"order": "A-1"}'}} if calling else {"text": "It has left."}
        usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockStart": {"start": start}}
        yield {"contentBlockDelta": {"delta": delta}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if calling else "end_turn"}}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}


agent = Agent(ScriptedModel(), tools=[find_order], name="helper", callback_handler=None)

with Telemetry(provider, privacy=privacy) as tel:
    with tel.workflow("support"), tel.task("answer"):
        print(agent("Where is my order?"))
    tel.score("helpful", 1.0, target=evaluators.ref_of(agent.trace_span))
