import agents
from agents.testing import assistant_message, function_call
from openai.types.responses import Response, ResponseUsage

from benchmarks.texts import prose

agents.set_trace_processors([])  # The default one uploads to OpenAI.


@agents.function_tool
async def read_page(number: int) -> str:
    """Reads one page of the manual."""
    return prose(1000)


class Scripted(agents.Model):
    """It fills in the SDK's span as the Responses model does."""

    def __init__(self):
        self.turns_left = 0

    async def get_response(self, system_instructions, input, *args, **kwargs):
        self.turns_left = left = self.turns_left - 1
        output = [assistant_message(prose(1000), item_id=f"message_{left}")]
        if left:
            output.append(function_call("read_page", {"number": left}, call_id=f"call_{left}"))
        counts = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage = ResponseUsage.construct(
            **counts,
            input_tokens_details={"cached_tokens": 0},
            output_tokens_details={"reasoning_tokens": 0},
        )
        with agents.tracing.response_span() as span:
            span.span_data.input = input
            span.span_data.response = Response.model_construct(
                id=f"response_{left}",
                object="response",
                created_at=1.0,
                model="scripted",
                status="completed",
                instructions=system_instructions,
                output=output,
                tools=[],
                tool_choice="auto",
                parallel_tool_calls=False,
                usage=usage,
            )
        return agents.ModelResponse(output, agents.Usage(requests=1, **counts), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError("the benchmark does not stream")


MODEL = Scripted()
AGENT = agents.Agent(name="helper", instructions="Use the manual.", model=MODEL, tools=[read_page])


async def run(turns):
    MODEL.turns_left = turns
    await agents.Runner.run(AGENT, "How do I start?", max_turns=turns)
