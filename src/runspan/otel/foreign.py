"""The names under which other instrumentors say what runspan says. This is their one table."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, get_args

import msgspec

from runspan.events import Billing, ModelUsage, Usage, kinds
from runspan.events.kinds import KINDS, Kind
from runspan.events.stream import Note
from runspan.otel import names as n

Attributes = Mapping[str, Any]

# A span with an attribute or an event in one of these is about models or agents.
NAMESPACES = (
    "gen_ai.",
    "llm.",
    "openinference.",
    "traceloop.",
    "gcp.vertex.agent.",
    "pydantic_ai.",
    "langfuse.",
    "mlflow.",
    "anthropic.",
    "mcp.",
    "ai.",
    "input.value",
    "output.value",
)

# Today's name of an attribute, and the older and other names for it.
OTHER_NAMES: dict[str, tuple[str, ...]] = {
    n.GEN_AI_PROVIDER_NAME: (n.GEN_AI_SYSTEM,),
    n.GEN_AI_AGENT_NAME: (n.GEN_AI_WORKFLOW_NAME,),
    n.GEN_AI_REQUEST_MODEL: ("llm.model_name", "embedding.model_name"),
    n.GEN_AI_TOOL_NAME: ("tool.name",),
    n.GEN_AI_USAGE_INPUT_TOKENS: (n.GEN_AI_USAGE_PROMPT_TOKENS, "llm.token_count.prompt"),
    n.GEN_AI_USAGE_OUTPUT_TOKENS: (n.GEN_AI_USAGE_COMPLETION_TOKENS, "llm.token_count.completion"),
    n.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: (
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    n.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: (
        n.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS,
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    n.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: ("llm.token_count.completion_details.reasoning",),
    n.GEN_AI_INPUT_MESSAGES: (n.GEN_AI_PROMPT, "gen_ai.prompt.0.role"),
    n.GEN_AI_OUTPUT_MESSAGES: (n.GEN_AI_COMPLETION, "gen_ai.completion.0.role"),
}
COST = (n.RUNSPAN_USAGE_COST, "gen_ai.usage.cost", "llm.cost.total", "operation.cost")

_USAGE = {
    "input": n.GEN_AI_USAGE_INPUT_TOKENS,
    "output": n.GEN_AI_USAGE_OUTPUT_TOKENS,
    "cache_read": n.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS,
    "cache_write": n.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS,
    "reasoning": n.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS,
    "cache_write_1h": n.RUNSPAN_USAGE_CACHE_WRITE_1H_TOKENS,
}

# The fields of a `Billing`, and its units by genai-prices's names, each with its attribute.
TERMS = {
    "service_tier": n.RUNSPAN_RESPONSE_SERVICE_TIER,
    "speed": n.RUNSPAN_RESPONSE_SPEED,
    "inference_geo": n.RUNSPAN_RESPONSE_INFERENCE_GEO,
}
MODALITIES = ("text", "image", "audio", "video")
FEES = ("web_searches", "storage_searches", "code_executions", "other_charges")
UNITS = {unit: f"runspan.usage.{unit}" for unit in (*FEES, "input_audio_seconds")} | {
    unit: f"{'runspan' if modality == 'video' else 'gen_ai'}.usage.{modality}.{name}"
    for modality in MODALITIES
    for unit, name in (
        (f"input_{modality}_tokens", "input_tokens"),
        (f"output_{modality}_tokens", "output_tokens"),
        (f"cache_{modality}_read_tokens", "cache_read.input_tokens"),
    )
}
_UNIT_KEYS = frozenset(UNITS.values())

# The attributes that say what a span is, and their words for our kinds.
_KIND_KEYS = (
    n.GEN_AI_OPERATION_NAME,
    "openinference.span.kind",
    "traceloop.span.kind",
    "llm.request.type",
    "langfuse.observation.type",
    "mlflow.spanType",
)
_KIND_WORDS = {
    **{kind.operation: kind for kind in KINDS.values() if kind.operation},
    **dict.fromkeys(("generate_content", "text_completion", "completion"), kinds.CHAT),
    **dict.fromkeys(("llm", "generation", "chat_model"), kinds.CHAT),
    "embedding": kinds.EMBEDDINGS,
    "tool": kinds.TOOL,
    "agent": kinds.DISPATCH,
    "retriever": kinds.RETRIEVAL,
    "workflow": kinds.WORKFLOW,
}

# What an attribute holds. "opaque" is a dump of anything, in which tool calls cannot be told
# from messages.
Holds = Literal[
    "plain", "session", "messages", "system", "tool", "opaque", "content", "error", "tool_error"
]

_HOLDS: dict[Holds, tuple[str, ...]] = {
    "session": (
        r"gen_ai\.conversation\.id|(langfuse\.)?session\.id|gcp\.vertex\.agent\.session_id",
        r"traceloop\.association\.properties\.(session|thread)_id",
    ),
    "messages": (r"gen_ai\.(input|output)\.messages|pydantic_ai\.all_messages",),
    "system": (r"gen_ai\.system_instructions",),
    "tool": (
        r"gen_ai\.tool\.(call\.)?(arguments|result|input|output)|tool\.(result|parameters)",
        r"tool_(arguments|response)|gcp\.vertex\.agent\.(tool_call_args|tool_response)",
        r".*\.(tool_calls\.\d+|function_call|tool_call)[._](.*\.)?arguments(_json)?",
        r"llm\.function_call|anthropic\.tool_(result\.content|use\.input|input)",
        r"pydantic_ai\.tool\.deferral\.metadata|mcp\.(response\.value|request\.argument.*)",
    ),
    "opaque": (
        r"(input|output)\.value|traceloop\.entity\.(input|output)|metadata|final_result",
        r"gcp\.vertex\.agent\.(llm_request|llm_response|data)|gen_ai\.(prompt|completion)",
        r"gen_ai\.task\.(input|output)|(all_messages_)?events|llm\.(prompts|choices)(\..*)?",
        r"langfuse\.(observation|trace)\.(input|output)|mlflow\.span(Inputs|Outputs)",
        r"mlflow\.chat\.messages|gen_ai\.request\.extra_body|pydantic_ai\.decision\.state",
        r"(request|response)_data|ai\.(prompt|response\.(text|object|toolCalls))(\..*)?",
    ),
    "content": (
        r"gen_ai\.(tool\.definitions|tool\.json_schema|evaluation\.explanation)",
        r"gen_ai\.(retrieval\.(query\.text|documents)|prompt\.variables?(\..*)?)|system_prompt",
        r"gen_ai\.memory\.(query\.text|records)|pydantic_ai\.decision\.(questions|answers)",
        r"gen_ai\.(prompt|completion)\.(\d+\.)?(content|refusal|reasoning|user).*",
        r"gen_ai\.request\.structured_output_schema|mlflow\.chat\.tools",
        r"llm\.(input|output)_messages\.\d+\.message\.content.*|llm\.prompt_template\..*",
        r"llm\.(tools|request\.functions)\..*|llm\.invocation_parameters",
        r"model_request_parameters|traceloop\.prompt\.template(_variables.*)?",
        r".*\.document\.(content|metadata)|(retrieval|reranker)\..*query|.*\.image\.url",
        r"db\.(query|search)\.(result|embeddings)\.(document|metadata|entity|vector)",
        r"embedding\..*\.(text|vector)|langfuse\.observation\.status_message",
    ),
    "error": (r"exception\.(message|stacktrace)|error\.message",),
}

_OWN_CONTENT: dict[str, Holds] = {
    **dict.fromkeys(("runspan.input.content", "runspan.output.content"), "opaque"),
    **dict.fromkeys(("runspan.tool.arguments.content", "runspan.tool.result.content"), "tool"),
    **{
        f"runspan.{note.kind}.{field}": "tool" if switch == "tool_content" else "content"
        for note in get_args(Note)
        for field, switch in note.gated.items()
    },
}


@lru_cache(maxsize=4096)
def what_it_holds(key: str) -> Holds:
    if key in _OWN_CONTENT:
        return _OWN_CONTENT[key]
    for holds, patterns in _HOLDS.items():
        if re.fullmatch("|".join(patterns), key[:256]):
            return holds
    return "plain"


def is_vocabulary(key: str) -> bool:
    """Whether readers go by the attribute's exact value, which is a name and nobody's text."""
    return key in n.TYPES or key in _KIND_KEYS or key.endswith((".role", ".mime_type"))


def kind_of(attributes: Attributes) -> Kind | None:
    """The kind of scope that anyone's span would be."""
    if (ours := attributes.get(n.RUNSPAN_SCOPE)) is not None:
        return KINDS.get(str(ours))
    for key in _KIND_KEYS:
        if isinstance(word := attributes.get(key), str):
            return _KIND_WORDS.get(word.strip('"').lower())
    return None


def names_of(key: str) -> tuple[str, ...]:
    return key, *OTHER_NAMES.get(key, ())


def text(attributes: Attributes, *keys: str) -> str | None:
    """The first text under one of `keys`, or under another name for it."""
    found = (attributes.get(name) for key in keys for name in names_of(key))
    return next((value for value in found if isinstance(value, str)), None)


def number(attributes: Attributes, keys: Iterable[str]) -> Any:
    for key in keys:
        value = attributes.get(key)
        if type(value) is str and value.isascii() and value.isdecimal() and len(value) < 16:
            return int(value)
        if type(value) in (int, float) and math.isfinite(value) and 0 <= value <= 2**53:  # type: ignore[arg-type,operator]
            return value
    return None


def usage_of(attributes: Attributes) -> Usage | None:
    """The tokens that a span states as its own, with its cost."""
    counts = {
        field: int(count)
        for field, key in _USAGE.items()
        if (count := number(attributes, names_of(key))) is not None
    }
    return Usage(**counts, cost=number(attributes, COST)) if counts else None


def billing_of(attributes: Attributes) -> Billing:
    steps = None
    if listed := text(attributes, n.RUNSPAN_USAGE_OTHER_MODELS):
        with suppress(ValueError):
            steps = msgspec.json.decode(listed, type=tuple[ModelUsage, ...])
    stated = UNITS.items() if not _UNIT_KEYS.isdisjoint(attributes) else ()
    return Billing(
        service_tier=text(attributes, n.OPENAI_RESPONSE_SERVICE_TIER, TERMS["service_tier"]),
        speed=text(attributes, TERMS["speed"]),
        inference_geo=text(attributes, TERMS["inference_geo"]),
        units={unit: count for unit, key in stated if (count := number(attributes, [key]))} or None,
        other_models=steps,
    )


def is_model_call(attributes: Attributes) -> bool:
    kind = kind_of(attributes)
    return kind is not None and kind.model_call


def is_ours(attributes: Attributes) -> bool:
    return n.RUNSPAN_SCOPE in attributes
