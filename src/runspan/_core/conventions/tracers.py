"""How each tracer names calls, tokens, messages and tool values.

The privacy guard and the readers both go by this table, so what can be shown is also withheld.
Several names in one text are separated by spaces, and the best comes first.
"""

from __future__ import annotations

from typing import Literal

import msgspec

from runspan._core.conventions import names as n
from runspan._core.events import kinds
from runspan._core.events.kinds import KINDS, Kind

# What an attribute holds.
Holds = Literal[
    "plain",  # no content
    "session",
    "messages",  # a list of messages
    "system",  # instructions
    "tool",  # a tool's arguments or result
    "value",  # data in which tool calls can be found by their structure
    "opaque",  # a dump of anything, in which tool calls cannot be told from messages
    "content",  # what a person or a model said
    "error",  # an exception's text
]
Sides = tuple[str, str]  # the names for what went in, and those for what came out


class Tracer(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """The attribute names that one tracer uses, by what each attribute holds."""

    namespaces: str = ""  # A span with a name in one of these is about models or agents.
    kind: str = ""  # the attribute that says what a span is, in one of `KIND_WORDS`
    names: dict[str, str] = {}  # for each of the conventions' names, this tracer's
    messages: Sides = ("", "")  # lists in the conventions' shape
    flat_messages: Sides = ("", "")  # lists that are spread over keys such as `NAME.0.role`
    dumps: Sides = ("", "")
    tool_values: Sides = ("", "")
    labels: str = ""  # the prefixes of the user's own metadata
    holds: dict[Holds, str] = {}  # patterns for all its other names that are not plain


_INPUT, _OUTPUT = n.GEN_AI_USAGE_INPUT_TOKENS, n.GEN_AI_USAGE_OUTPUT_TOKENS
_CACHE_READ = n.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS
_CACHE_WRITE = n.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS
_REASONING = n.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS

CONVENTIONS = Tracer(
    namespaces="gen_ai. mcp.",
    kind=n.GEN_AI_OPERATION_NAME,
    names={
        n.GEN_AI_PROVIDER_NAME: n.GEN_AI_SYSTEM,
        n.GEN_AI_AGENT_NAME: n.GEN_AI_WORKFLOW_NAME,
        n.GEN_AI_CONVERSATION_ID: n.SESSION_ID,
        n.RUNSPAN_PRINCIPAL_ID: "user.id",
        n.RUNSPAN_USAGE_COST: "gen_ai.usage.cost",
        _INPUT: n.GEN_AI_USAGE_PROMPT_TOKENS,
        _OUTPUT: n.GEN_AI_USAGE_COMPLETION_TOKENS,
        _CACHE_READ: "gen_ai.usage.cache_read_input_tokens",
        _CACHE_WRITE: f"{n.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS} "
        "gen_ai.usage.cache_write_input_tokens gen_ai.usage.cache_creation_input_tokens",
    },
    messages=(n.GEN_AI_INPUT_MESSAGES, n.GEN_AI_OUTPUT_MESSAGES),
    dumps=("gen_ai.task.input gen_ai.prompt", "gen_ai.task.output gen_ai.completion"),
    tool_values=(
        f"{n.GEN_AI_TOOL_CALL_ARGUMENTS} gen_ai.tool.arguments gen_ai.tool.input",
        f"{n.GEN_AI_TOOL_CALL_RESULT} gen_ai.tool.result gen_ai.tool.output",
    ),
    holds={
        "system": r"gen_ai\.system_instructions",
        "tool": r"gen_ai\.tool\.call\.(input|output) mcp\.(response\.value|request\.argument.*)",
        "opaque": r"gen_ai\.request\.extra_body",
        "content": r"gen_ai\.(tool\.definitions|tool\.json_schema|evaluation\.explanation) "
        r"gen_ai\.(retrieval\.(query\.text|documents)|prompt\.variables?(\..*)?) "
        r"gen_ai\.memory\.(query\.text|records) gen_ai\.request\.structured_output_schema",
        # Any name that speaks of an error holds its text, unless its last word says otherwise.
        "error": r"(?!.*[._](type|class|kind|code|id|count|rate|level|severity|category|status"
        r"|escaped|withheld|omitted_chars)$)"
        r"(.*[._])?(exception|exc|errors?|err|traceback|stack_?trace)([._A-Z].*)? "
        r"otel\.status_description",
    },
)
RUNSPAN = Tracer(
    dumps=("runspan.input.content", "runspan.output.content"),
    # Files of release 0.2 have a value that is no object here.
    tool_values=("runspan.tool.arguments.content", "runspan.tool.result.content"),
    holds={"value": r"runspan\.(input|output)\.content"},
)
ADK = Tracer(
    namespaces="gcp.vertex.agent.",
    names={n.GEN_AI_CONVERSATION_ID: "gcp.vertex.agent.session_id"},
    dumps=("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    tool_values=("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
    holds={"opaque": r"gcp\.vertex\.agent\.data"},
)
ANTHROPIC = Tracer(
    namespaces="anthropic.", holds={"tool": r"anthropic\.tool_(result\.content|use\.input|input)"}
)
ANY_AGENT = Tracer(dumps=("", "gen_ai.output"), tool_values=("gen_ai.tool.args", ""))
OPENINFERENCE = Tracer(
    namespaces="llm. openinference. input.value output.value",
    kind="openinference.span.kind",
    names={
        n.GEN_AI_REQUEST_MODEL: "llm.model_name embedding.model_name",
        n.GEN_AI_PROVIDER_NAME: "llm.provider llm.system",
        n.GEN_AI_AGENT_NAME: "agent.name",
        n.GEN_AI_TOOL_NAME: "tool.name",
        n.GEN_AI_TOOL_CALL_ID: "tool.id tool_call.id",
        n.RUNSPAN_USAGE_COST: "llm.cost.total",
        _INPUT: "llm.token_count.prompt",
        _OUTPUT: "llm.token_count.completion",
        _CACHE_READ: "llm.token_count.prompt_details.cache_read",
        _CACHE_WRITE: "llm.token_count.prompt_details.cache_write",
        _REASONING: "llm.token_count.completion_details.reasoning",
    },
    flat_messages=("llm.input_messages", "llm.output_messages"),
    dumps=("input.value", "output.value"),
    labels="metadata.",
    holds={
        "tool": r"tool\.(result|parameters) llm\.function_call "
        r".*\.(tool_calls\.\d+|function_call|tool_call)[._](.*\.)?arguments(_json)?",
        "opaque": r"metadata llm\.(prompts|choices)(\..*)?",
        "content": r"llm\.(input|output)_messages\.\d+\.message\.content.* "
        r"llm\.(prompt_template|tools)\..* llm\.invocation_parameters .*\.image\.url "
        r".*\.document\.(content|metadata) (retrieval|reranker)\..*query "
        r"embedding\..*\.(text|vector)",
    },
)
OPENLLMETRY = Tracer(
    namespaces="traceloop.",
    kind="traceloop.span.kind llm.request.type",
    names={
        n.GEN_AI_TOOL_NAME: "traceloop.entity.name",
        n.GEN_AI_CONVERSATION_ID: "traceloop.association.properties.session_id "
        "traceloop.association.properties.thread_id",
    },
    flat_messages=("gen_ai.prompt", "gen_ai.completion"),
    dumps=("traceloop.entity.input", "traceloop.entity.output"),
    labels="traceloop.association.properties.",
    holds={
        "content": r"gen_ai\.(prompt|completion)\.(\d+\.)?(content|refusal|reasoning|user).* "
        r"llm\.request\.functions\..* traceloop\.prompt\.template(_variables.*)? "
        r"db\.(query|search)\.(result|embeddings)\.(document|metadata|entity|vector)"
    },
)
PYDANTIC_AI = Tracer(
    namespaces="pydantic_ai.",
    names={n.RUNSPAN_USAGE_COST: "operation.cost"},
    dumps=("request_data", "final_result response_data"),
    tool_values=("tool_arguments", "tool_response"),
    holds={
        "messages": r"pydantic_ai\.all_messages",
        "tool": r"pydantic_ai\.tool\.deferral\.metadata",
        "opaque": r"(all_messages_)?events pydantic_ai\.decision\.state",
        "content": r"system_prompt model_request_parameters "
        r"pydantic_ai\.decision\.(questions|answers)",
    },
)
VERCEL = Tracer(
    namespaces="ai.",
    kind="ai.operationId",
    names={
        n.GEN_AI_REQUEST_MODEL: "ai.model.id",
        n.GEN_AI_RESPONSE_MODEL: "ai.response.model",
        n.GEN_AI_PROVIDER_NAME: "ai.model.provider",
        n.GEN_AI_AGENT_NAME: "ai.telemetry.functionId",
        n.GEN_AI_CONVERSATION_ID: "ai.telemetry.metadata.sessionId",
        n.GEN_AI_TOOL_NAME: "ai.toolCall.name",
        n.GEN_AI_TOOL_CALL_ID: "ai.toolCall.id",
        _INPUT: "ai.usage.inputTokens ai.usage.promptTokens ai.usage.tokens",
        _OUTPUT: "ai.usage.outputTokens ai.usage.completionTokens",
        _CACHE_READ: "ai.usage.cachedInputTokens ai.usage.inputTokenDetails.cacheReadTokens",
        _CACHE_WRITE: "ai.usage.inputTokenDetails.cacheWriteTokens",
        _REASONING: "ai.usage.reasoningTokens ai.usage.outputTokenDetails.reasoningTokens",
    },
    dumps=(
        "ai.prompt.messages ai.prompt",
        "ai.response.text ai.response.object ai.result.text ai.result.object",
    ),
    tool_values=("ai.toolCall.args ai.toolCall.input", "ai.toolCall.result ai.toolCall.output"),
    labels="ai.telemetry.metadata.",
    holds={
        "tool": r"ai\.(response|result)\.toolCalls",
        "opaque": r"ai\.prompt\..*",
        "content": r"ai\.(response\.reasoning|values?|embeddings?|schema|documents)",
    },
)
# MLflow writes each value as JSON text, and all its token counts as one object.
MLFLOW = Tracer(
    namespaces="mlflow.",
    kind="mlflow.spanType",
    names={
        n.GEN_AI_REQUEST_MODEL: "mlflow.llm.model",
        n.GEN_AI_PROVIDER_NAME: "mlflow.llm.provider",
        n.GEN_AI_TOOL_NAME: "mlflow.spanFunctionName",
        n.RUNSPAN_USAGE_COST: "mlflow.llm.cost.total_cost",
        _INPUT: "mlflow.chat.tokenUsage.input_tokens",
        _OUTPUT: "mlflow.chat.tokenUsage.output_tokens",
        _CACHE_READ: "mlflow.chat.tokenUsage.cache_read_input_tokens",
        _CACHE_WRITE: "mlflow.chat.tokenUsage.cache_creation_input_tokens",
    },
    dumps=("mlflow.spanInputs", "mlflow.spanOutputs"),
    holds={"opaque": r"mlflow\.chat\.messages", "content": r"mlflow\.chat\.tools"},
)
LANGFUSE = Tracer(
    namespaces="langfuse.",
    kind="langfuse.observation.type",
    names={
        n.GEN_AI_REQUEST_MODEL: "langfuse.observation.model.name",
        n.GEN_AI_CONVERSATION_ID: "langfuse.session.id",
        n.RUNSPAN_USAGE_COST: "langfuse.observation.cost_details.total",
    },
    dumps=(
        "langfuse.observation.input langfuse.trace.input",
        "langfuse.observation.output langfuse.trace.output",
    ),
    labels="langfuse.trace.metadata.",
    holds={"error": r"langfuse\.observation\.status_message"},
)
# Logfire's instrumentation of the Agents SDK. A span's kind is in its message's template.
LOGFIRE = Tracer(
    kind="logfire.msg_template",
    names={n.GEN_AI_TOOL_NAME: "name", n.GEN_AI_AGENT_NAME: "name"},
    dumps=("input raw_input", "output response"),
)
# The names that tracers with no namespace use. They are content only on a span about models.
BARE_NAMES = r"(input|output|response|completion|messages|instruction|prompt\w*)s?"

LANGSMITH = Tracer(
    namespaces="langsmith.", kind="langsmith.span.kind", labels="langsmith.metadata."
)
TRACERS = (
    *(CONVENTIONS, RUNSPAN, ADK, ANTHROPIC, ANY_AGENT, VERCEL, OPENINFERENCE, OPENLLMETRY),
    *(PYDANTIC_AI, LANGFUSE, MLFLOW, LANGSMITH, LOGFIRE),
)

# Claude Code's names have no prefix, so they count only on a span with its `kind` attribute.
CLAUDE_CODE = Tracer(
    kind="span.type",
    names={
        n.GEN_AI_REQUEST_MODEL: "model",
        n.GEN_AI_TOOL_NAME: "tool_name",
        n.GEN_AI_TOOL_CALL_ID: "tool_use_id",
        _INPUT: "input_tokens",
        _OUTPUT: "output_tokens",
        _CACHE_READ: "cache_read_tokens",
        _CACHE_WRITE: "cache_creation_tokens",
    },
    dumps=("user_prompt new_context", "response.model_output"),
    tool_values=("tool_input full_command file_path", "output content diff"),
    holds={
        "tool": r"bash_command tool_parameters",
        "content": r"(user_)?system_prompt(_preview)? response\.thinking_output",
    },
)
CLAUDE_CODE_SPANS = ("interaction", "llm_request", "tool", "tool.execution", "tool.blocked_on_user")

# These hold one JSON object, whose members the table names as `ATTRIBUTE.MEMBER`.
OBJECTS = (
    "mlflow.chat.tokenUsage",
    "mlflow.llm.cost",
    "langfuse.observation.usage_details",
    "langfuse.observation.cost_details",
)

_WORDS = {
    kinds.CHAT: "generate_content text_completion completion llm generation chat_model call_llm "
    "llm_request dogenerate dostream",
    kinds.EMBEDDINGS: "embedding doembed",
    kinds.TOOL: "tool toolcall",
    kinds.DISPATCH: "agent interaction generatetext streamtext generateobject streamobject",
    kinds.RETRIEVAL: "retriever",
    kinds.WORKFLOW: "workflow",
    kinds.OPERATION: "chain task reranker guardrail",
}
KIND_WORDS: dict[str, Kind] = {
    **{kind.operation: kind for kind in KINDS.values() if kind.operation},
    **{word: kind for kind, words in _WORDS.items() for word in words.split()},
    "openai agents trace: {name}": kinds.WORKFLOW,
    "agent run: {name!r}": kinds.DISPATCH,
    "function: {name}": kinds.TOOL,
}
