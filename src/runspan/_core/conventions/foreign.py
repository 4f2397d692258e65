"""Reads any tracer's attributes: the kind of a span, its tokens, and where its content is.

The names come from the table in `tracers.py`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_args

import msgspec

from runspan._core.conventions import names as n
from runspan._core.conventions.tracers import (
    CLAUDE_CODE,
    CLAUDE_CODE_SPANS,
    KIND_WORDS,
    MLFLOW,
    OBJECTS,
    TRACERS,
    Holds,
    Tracer,
)
from runspan._core.events import Billing, ModelUsage, Usage
from runspan._core.events.kinds import KINDS, Kind
from runspan._core.events.stream import Note
from runspan._core.texts import as_data

Attributes = Mapping[str, Any]

NAMESPACES = tuple(name for tracer in TRACERS for name in tracer.namespaces.split())

# Today's name of an attribute, and the older and other names for it.
OTHER_NAMES = {
    key: tuple(name for each in TRACERS for name in each.names.get(key, "").split())
    for tracer in TRACERS
    for key in tracer.names
}
# The beginnings of the names that runspan, its profiles and the back ends write
_NO_LABELS = (
    *NAMESPACES,
    *("runspan.", "server.", "error.", "process.", "rpc.", "session.", "user.id", "metadata."),
    *("input.", "output.", "tag.", "openai.", "aws.bedrock.", "retrieval.documents."),
    *("tool.name", "tool.id", "tool.description", "tool.json_schema", "tool.parameters"),
    *("embedding.model_name", "exception.", "otel.", "logfire.", "code."),
)
_KNOWN_NAMES = frozenset(name for others in OTHER_NAMES.values() for name in others)
_KIND_KEYS = tuple(key for tracer in TRACERS for key in tracer.kind.split())
_LANGFUSE_COUNTS = "langfuse.observation.usage_details."
_NEEDING_TRANSLATION = frozenset((*OBJECTS, CLAUDE_CODE.kind))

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


def _note_holds(field: str, switch: str) -> Holds:
    """What a note's content field holds, given the switch that it obeys."""
    if switch == "tool_content":
        return "tool"
    return "error" if field == "message" else "content"


_NOTES = {
    f"runspan.{note.kind}.{field}": _note_holds(field, switch)
    for note in get_args(Note)
    for field, switch in note.gated.items()
}


def _patterns(tracer: Tracer) -> dict[Holds, list[str]]:
    """For each sort of content, the patterns for the names under which a tracer writes it."""
    named: dict[Holds, str] = {
        "session": tracer.names.get(n.GEN_AI_CONVERSATION_ID, ""),
        "messages": " ".join(tracer.messages),
        "tool": " ".join(tracer.tool_values),
        "opaque": " ".join(tracer.dumps),
    }
    return {
        holds: [*map(re.escape, named.get(holds, "").split()), *tracer.holds.get(holds, "").split()]
        for holds in get_args(Holds)
    }


@lru_cache(maxsize=2)
def _matchers(*tracers: Tracer) -> list[tuple[Holds, re.Pattern[str]]]:
    """One compiled pattern for each sort of content, which covers all of `tracers`."""
    tables = list(map(_patterns, tracers))
    joined = {holds: "|".join(p for table in tables for p in table[holds]) for holds in tables[0]}
    return [(holds, re.compile(pattern)) for holds, pattern in joined.items() if pattern]


@lru_cache(maxsize=4096)
def what_it_holds(key: str, of_claude_code: bool = False) -> Holds:
    """The sort of content that the attribute called `key` holds, or "plain" for none."""
    if key == n.GEN_AI_CONVERSATION_ID:
        return "session"
    matchers = _matchers(*TRACERS, CLAUDE_CODE) if of_claude_code else _matchers(*TRACERS)
    matching = (holds for holds, pattern in matchers if pattern.fullmatch(key[:256]))
    return _NOTES.get(key) or next(matching, "plain")


@lru_cache(maxsize=4096)
def is_label(key: str) -> bool:
    """Whether an attribute on one of runspan's own spans is the user's, whatever its name."""
    return not key.startswith(_NO_LABELS)


def has_running_totals(scope_name: str) -> bool:
    """Whether this tracer's agents state all the tokens of their earlier runs too."""
    return scope_name.startswith("strands")


def is_vocabulary(key: str) -> bool:
    """Whether the attribute holds a fixed word that readers match, such as a role."""
    return key in n.TYPES or key in _KIND_KEYS or key.endswith((".role", ".mime_type"))


def is_known(key: str) -> bool:
    """Whether the conventions or any known tracer define an attribute of this name."""
    return key in _KNOWN_NAMES or key in _NEEDING_TRANSLATION or is_vocabulary(key)


def is_claude_code(attributes: Attributes) -> bool:
    return attributes.get(CLAUDE_CODE.kind) in CLAUDE_CODE_SPANS


def kind_of(attributes: Attributes) -> Kind | None:
    """The kind of scope that a span of any tracer describes, or None if it is unknown."""
    if (ours := attributes.get(n.RUNSPAN_SCOPE)) is not None:
        return KINDS.get(str(ours))
    for key in _KIND_KEYS:
        word = attributes.get(key)
        if type(word) is str and (
            kind := KIND_WORDS.get(word.strip('"').rpartition(".")[2].lower())
        ):
            return kind
    return KIND_WORDS.get(attributes[CLAUDE_CODE.kind]) if is_claude_code(attributes) else None


def translated(attributes: Attributes) -> Attributes:
    """The attributes, plus conventional names for values that need more than renaming.

    Those are the members of a JSON object, such as MLflow's token counts, and Claude Code's
    attributes, which have no namespace.
    """
    if _NEEDING_TRANSLATION.isdisjoint(attributes):
        return attributes
    if is_ours(attributes) and (_USAGE["input"] in attributes or not is_model_call(attributes)):
        return attributes  # Our spans need nothing, unless a back end moved a call's counts.
    added: dict[str, Any] = {}
    for key in OBJECTS:
        if isinstance(members := as_data(attributes.get(key)), Mapping):
            added |= {f"{key}.{name}": member for name, member in members.items()}
    added |= _langfuse_counts(added)
    if is_claude_code(attributes):
        added |= {key: attributes.get(name) for key, name in CLAUDE_CODE.names.items()}
        counts = [number(added, [_USAGE[part]]) for part in ("input", "cache_read", "cache_write")]
        added[_USAGE["input"]] = None if counts[0] is None else sum(filter(None, counts))
        if attributes.get("success") in (False, "false"):
            added[n.RUNSPAN_OUTCOME] = "failed"
    return {key: value for key, value in added.items() if value is not None} | dict(attributes)


def _langfuse_counts(given: Attributes) -> dict[str, Any]:
    """Adds up Langfuse's token counts under the conventions' names.

    Langfuse's counts do not overlap, and it classes each by a word in the count's name.
    """

    def total(pattern: str) -> int | None:
        keys = (key for key in given if key.startswith(_LANGFUSE_COUNTS))
        found = [number(given, [key]) for key in keys if re.search(pattern, key)]
        known = [count for count in found if count is not None]
        return sum(known) if known else None

    return {
        _USAGE["input"]: total("input|prompt"),
        _USAGE["output"]: total("output|completion"),
        _USAGE["cache_read"]: total("cached|cache_read"),
        _USAGE["cache_write"]: total("cache_creation|cache_write"),
        _USAGE["reasoning"]: total("reasoning"),
    }


@lru_cache(maxsize=256)
def names_of(*keys: str) -> tuple[str, ...]:
    """Each of `keys`, followed by the names that other tracers have for it."""
    return tuple(name for key in keys for name in (key, *OTHER_NAMES.get(key, ())))


_COUNT_NAMES = frozenset(names_of(*_USAGE.values()))


def text(attributes: Attributes, *keys: str) -> str | None:
    """The first text under one of `keys`, or under another name for it."""
    for name in filter(attributes.__contains__, names_of(*keys)):
        if type(value := attributes[name]) is str:
            return value.strip('"') if name.startswith(MLFLOW.namespaces) else value
    return None


def texts(attributes: Attributes, keys: tuple[str, ...]) -> dict[str, str]:
    """The result of `text` for each of `keys` that has one, found in one quick pass."""
    found = {}
    for key, name in _names_present(tuple(attributes), keys):
        if type(value := attributes[name]) is str:
            found[key] = value.strip('"') if name.startswith(MLFLOW.namespaces) else value
    return found


@lru_cache(maxsize=1024)
def _names_present(present: tuple[str, ...], keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each key with those of its names that are present, the best last."""
    return [(key, name) for key in keys for name in reversed(names_of(key)) if name in present]


def number(attributes: Attributes, keys: Iterable[str]) -> Any:
    """The first valid count or amount under one of `keys`, or None."""
    for key in filter(attributes.__contains__, keys):
        value = attributes[key]
        if type(value) is str and value.isascii() and value.isdecimal() and len(value) < 16:
            return int(value)
        if type(value) in (int, float) and math.isfinite(value) and 0 <= value <= 2**53:
            return value
    return None


def usage_of(attributes: Attributes) -> Usage | None:
    """The tokens that a span states as its own, with its cost."""
    attributes = translated(attributes)
    if _COUNT_NAMES.isdisjoint(attributes):
        return None
    counts = {
        field: int(count)
        for field, key in _USAGE.items()
        if (count := number(attributes, names_of(key))) is not None
    }
    if not counts:
        return None
    cached = counts.get("cache_read", 0) + counts.get("cache_write", 0)
    if counts.get("input", cached) < cached and not is_ours(attributes):
        counts["input"] += cached  # The writer copied Anthropic's input, which has no cache in it.
    return Usage(**counts, cost=number(attributes, names_of(n.RUNSPAN_USAGE_COST)))


def billing_of(attributes: Attributes) -> Billing:
    """What a span says about its price beside its tokens, such as its service tier."""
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


def metadata_in(attributes: Attributes) -> dict[str, Any]:
    """What the user gave another tracer to describe the run."""
    found = as_data(attributes.get("metadata"))
    found = dict(found) if isinstance(found, Mapping) else {}
    for prefix in (tracer.labels for tracer in TRACERS if tracer.labels):
        found |= {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}
    return found


def is_model_call(attributes: Attributes) -> bool:
    kind = kind_of(attributes)
    return kind is not None and kind.model_call


def is_ours(attributes: Attributes) -> bool:
    return n.RUNSPAN_SCOPE in attributes
