"""The classes in which frameworks carry a conversation, found without importing a framework."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any, Literal

from runspan._core.wire.stored import own_attributes

Carrier = Literal["context", "message", "result"]

# The types that LangChain, Pydantic AI and coding agents give parts, under the sort that each is.
PART_TYPES = {
    "call": "tool-call tool_call_chunk invalid_tool_call toolCall",
    "response": "tool-return",
    "server_call": "builtin-tool-call",
    "server_response": "server_tool_result builtin-tool-return",
    "reasoning": "reasoning_content",
    "retry": "retry-prompt",
    "text": "user-prompt system-prompt",
    "media": "audio video binary image-url audio-url video-url document-url",
}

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
# Applications also have packages of these names. The framework is the one with this module.
_IDENTIFYING_MODULES = {"agents": "agents.run_context", "workflows": "workflows.context.context"}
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


def _is_from(kind: type, package: str) -> bool:
    """Whether the framework itself defines the class."""
    return (
        f"{kind.__module__}.".startswith(f"{package}.")
        and _IDENTIFYING_MODULES.get(package, package) in sys.modules
        and vars(sys.modules.get(kind.__module__, sys)).get(kind.__name__) is kind
    )


def is_injected(kind: type) -> bool:
    """Whether a framework fills a tool's parameter of this class, and not the model."""
    return any(
        base.__name__ in INJECTED and _is_from(base, package)
        for base in kind.__mro__
        for package in _CLASSES["context"]
    )


@lru_cache(maxsize=1024)
def _carrier(kind: type) -> Carrier | None:
    for base in kind.__mro__:
        for sort, packages in _CLASSES.items():
            for package, names in packages.items():
                if base.__name__ in names.split() and _is_from(base, package):
                    return sort
    return None


def carrier(value: object) -> Carrier | None:
    """Whether the value is a framework's context, a message or a run's result, or none of them."""
    kind: Any = type(value)
    return _carrier(kind)


def answer_in(result: Any) -> Any:
    """The final answer in a run's result, without the history and tools' values beside it."""
    held = own_attributes(result)
    return next((held[name] for name in _ANSWERS if name in held), None)
