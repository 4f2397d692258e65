"""The types by which frameworks carry a conversation. They are known by type, never by name."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal

from runspan.privacy.stored import own_attributes

Carrier = Literal["context", "message", "result"]

# For each package, the classes of each sort. Their subclasses count too.
_CLASSES: dict[Carrier, dict[str, str]] = {
    "context": {
        "agents": "RunContextWrapper RunState RunConfig Agent Session",
        "crewai": "Agent Crew Task",
        "fastmcp": "Context",
        "google.adk": "ReadonlyContext InvocationContext Session",
        "langchain": "ModelRequest",
        "langchain_core": "BaseCallbackManager BaseRunManager",
        "langgraph": "Runtime ToolRuntime ToolCallRequest BaseStore",
        "llama_index": "BaseMemory",
        "mcp": "Context RequestContext",
        "pydantic_ai": "RunContext",
        "strands": "ToolContext Agent",
        "workflows": "Context",
    },
    "message": {
        "agents": "RunItemBase ModelResponse",
        "anthropic": "Message BetaMessage",
        "claude_agent_sdk": "UserMessage AssistantMessage ResultMessage",
        "dspy": "History",
        "google.genai": "Content",
        "langchain_core": "AIMessage HumanMessage SystemMessage ChatMessage",
        "litellm": "Message",
        "llama_index": "ChatMessage",
        "openai": "ChatCompletionMessage Response ResponseOutputMessage",
        "pydantic_ai": "ModelRequest ModelResponse",
    },
    "result": {
        "agents": "RunResultBase",
        "crewai": "CrewOutput TaskOutput LiteAgentOutput",
        "llama_index": "AgentOutput",
        "pydantic_ai": "AgentRunResult",
        "strands": "AgentResult",
    },
}
PACKAGES = tuple(_CLASSES["context"])
_ANSWERS = ("final_output", "output", "raw", "response", "message")

# In an annotation, these say that the framework fills the parameter, and the model does not.
INJECTED = frozenset(
    {
        "AgentState",
        "InjectedState",
        "InjectedStore",
        "InjectedToolArg",
        "InjectedToolCallId",
        "RunContext",
        "RunContextWrapper",
        "RunnableConfig",
        "ToolContext",
        "ToolRuntime",
    }
)


@lru_cache(maxsize=1024)
def _carrier(kind: type) -> Carrier | None:
    for base in kind.__mro__:
        for sort, packages in _CLASSES.items():
            for package, names in packages.items():
                if (
                    f"{base.__module__}.".startswith(f"{package}.")
                    and base.__name__ in names.split()
                ):
                    return sort
    return None


def carrier(value: object) -> Carrier | None:
    kind: Any = type(value)
    return _carrier(kind)


def answer_in(result: Any) -> Any:
    """A run's whole result also holds its history and its tools' values. This is its answer."""
    held = own_attributes(result)
    return next((held[name] for name in _ANSWERS if name in held), None)
