"""Google ADK's own spans nest under a workflow, obey one privacy policy, and are scored late."""

import asyncio
import os

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part
from opentelemetry import trace

from runspan import Privacy, Telemetry, evaluators, export

privacy = Privacy(content=True)  # Prompts and answers leave. Tools' values do not.
provider = export.provider("file", path="trace.otlp.json", service_name="shop", privacy=privacy)
trace.set_tracer_provider(provider)  # ADK traces on the global provider.
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"  # for ADK
refs = []


def find_order(order: str) -> dict:
    """Finds an order."""
    return {"sent_to": "12 Private Lane"}


def keep_ref(callback_context):
    refs.append(evaluators.ref_of(trace.get_current_span()))


class ScriptedModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        call = Part.from_function_call(name="find_order", args={"order": "A-1"})
        part = call if len(llm_request.contents) == 1 else Part(text="It has left.")
        usage = {"prompt_token_count": 100, "candidates_token_count": 10}
        yield LlmResponse(content=Content(role="model", parts=[part]), usage_metadata=usage)


model = ScriptedModel(model="scripted-1")
agent = Agent(name="helper", model=model, tools=[find_order], before_agent_callback=keep_ref)

with Telemetry(provider, privacy=privacy) as tel:
    with tel.workflow("support"), tel.task("answer"):
        asyncio.run(InMemoryRunner(agent).run_debug("Where is my order?"))
    tel.score("helpful", 1.0, target=refs[0])
