from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.texts import prose

turns_left = []


async def read_page(number: int) -> str:
    """Reads one page of the manual."""
    return prose(1000)


async def scripted(messages, info):
    parts = [TextPart(prose(1000))]
    if left := turns_left.pop():
        parts.append(ToolCallPart("read_page", {"number": left}, tool_call_id=f"call_{left}"))
    return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10))


AGENT = Agent(
    FunctionModel(scripted), name="helper", instructions="Use the manual.", tools=[read_page]
)


async def run(turns):
    turns_left[:] = range(turns)
    await AGENT.run("How do I start?")
