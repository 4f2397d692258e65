from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.texts import prose


async def read_page(number: int) -> str:
    """Reads one page of the manual."""
    return prose(1000)


class Scripted(BaseChatModel):
    model_name: str = "scripted"
    turns_left: int = 0

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *args, **kwargs):
        self.turns_left = left = self.turns_left - 1
        call = {"name": "read_page", "args": {"number": left}, "id": f"call_{left}"}
        message = AIMessage(
            prose(1000),
            tool_calls=[call] if left else [],
            usage_metadata={"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
            response_metadata={"finish_reason": "tool_calls" if left else "stop"},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, *args, **kwargs):
        return self._generate()


MODEL = Scripted()
AGENT = create_agent(MODEL, [read_page], system_prompt="Use the manual.", name="helper")


async def run(turns):
    MODEL.turns_left = turns
    await AGENT.ainvoke({"messages": ["How do I start?"]}, {"recursion_limit": 3 * turns})
