"""The user's privacy policy, and the environment variables that stand in for its switches."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from runspan._core import arguments
from runspan._core.faults import logger
from runspan._core.redaction.scanning import compile_pattern

CAPTURE_VARIABLES = (
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
SWITCHES = ("content", "tool_content", "failed_tool_content")
CAPTURE_MODES = ("NO_CONTENT", "SPAN_ONLY", "EVENT_ONLY", "SPAN_AND_EVENT")
LENGTH_VARIABLES = ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")


@dataclass(frozen=True, init=False)
class Privacy:
    """What may leave the process. A wrong argument raises.

    An argument that is left out comes from a config file, if one is loaded, and otherwise has the
    default below. The first two switches can also come from the environment.

    Args:
        content: lets out prompts, answers and exceptions' texts. Off by default.
        tool_content: lets out tools' arguments and results, also inside messages. Off by default.
        max_content_chars: a longer value is left out, and its size is stated. 65,536 by default.
        history: "new" sends only the messages that the previous chat did not have. The default is
            "all".
        redact_keys: more names of keys whose values are secret.
        redact_patterns: more RE2 patterns to redact.
        redactor: gets each string after those rules, and returns what may leave.
        conversation_id: "raw" sends the session id itself. The default, "hashed", sends its
            SHA-256.
        record_embeddings: keeps vectors, which are otherwise summarised.
        pii: also redacts e-mail addresses, payment cards, IBANs, US social security numbers and
            phone numbers that start with +.
        failed_tool_content: a failed tool's span shows its arguments and its result or error,
            redacted, whatever the other switches say. Off by default.
    """

    content: bool | None = None
    tool_content: bool | None = None
    max_content_chars: int = 65_536
    history: Literal["all", "new"] = "all"
    redact_keys: Sequence[str] = ()
    redact_patterns: Sequence[str] = ()
    redactor: Callable[[str], str] | None = None
    conversation_id: Literal["hashed", "raw"] = "hashed"
    record_embeddings: bool = False
    pii: bool = False
    failed_tool_content: bool = False

    def __init__(
        self,
        content: bool | None = None,
        tool_content: bool | None = None,
        max_content_chars: int | None = None,
        history: Literal["all", "new"] | None = None,
        redact_keys: Sequence[str] | None = None,
        redact_patterns: Sequence[str] | None = None,
        redactor: Callable[[str], str] | None = None,
        conversation_id: Literal["hashed", "raw"] | None = None,
        record_embeddings: bool | None = None,
        pii: bool | None = None,
        failed_tool_content: bool | None = None,
    ) -> None:
        # Only what was given is stored on the instance. The class's attributes are the defaults.
        given = {name: value for name, value in locals().items() if value is not None}
        del given["self"]
        vars(self).update(given)
        self.__post_init__()

    def __post_init__(self) -> None:
        for switch in (*SWITCHES, "record_embeddings", "pii"):
            arguments.one_of(switch, getattr(self, switch), (True, False, None))
        arguments.positive("max_content_chars", self.max_content_chars)
        arguments.one_of("history", self.history, ("all", "new"))
        arguments.one_of("conversation_id", self.conversation_id, ("hashed", "raw"))
        arguments.has_method("redactor", self.redactor, "__call__", "a function from str to str")
        for name in ("redact_keys", "redact_patterns"):
            given = getattr(self, name)
            strings = tuple(given)
            if isinstance(given, str) or not all(isinstance(s, str) and s for s in strings):
                raise TypeError(f"{name} must be a list of non-empty strings")
            vars(self)[name] = strings
        for pattern in self.redact_patterns:
            compile_pattern(pattern)


def with_defaults(privacy: Privacy, defaults: Mapping[str, Any]) -> Privacy:
    """Fills in the arguments that `privacy` was not given. Keys and patterns to redact add up."""
    merged = {**defaults, **vars(privacy)}
    for name in ("redact_keys", "redact_patterns"):
        merged[name] = (*getattr(privacy, name), *defaults.get(name, ()))
    return Privacy(**merged)


def without_content(privacy: Privacy) -> Privacy:
    """The same policy with all three switches off."""
    return replace(privacy, content=False, tool_content=False, failed_tool_content=False)


def check_privacy(privacy: object) -> None:
    """Raises `TypeError` unless the argument is a `Privacy` or None."""
    if not isinstance(privacy, Privacy | None):
        raise TypeError(f"privacy must be a runspan.Privacy, not {type(privacy).__name__}")


def capture_mode(privacy: Privacy, default: bool) -> str:
    """One of `CAPTURE_MODES`. An explicit value beats the environment, which beats `default`."""
    if privacy.content is not None:
        return "SPAN_ONLY" if privacy.content else "NO_CONTENT"
    for variable in CAPTURE_VARIABLES:
        if mode := os.environ.get(variable, "").strip().upper():
            if mode in CAPTURE_MODES:
                return mode
            if mode != "FALSE":
                right = ", ".join(CAPTURE_MODES)
                logger.warning("%s=%r is not one of %s: content is off", variable, mode, right)
            return "NO_CONTENT"
    return "SPAN_ONLY" if default else "NO_CONTENT"


def captures_tools(privacy: Privacy) -> bool:
    """Whether tools' values may leave. An explicit value beats the environment."""
    if privacy.tool_content is not None:
        return bool(privacy.tool_content)
    return os.environ.get("RUNSPAN_CAPTURE_TOOL_CONTENT", "").strip().lower() in ("true", "1")


def sdk_length_limit() -> int:
    """The length at which the SDK cuts an attribute, as the environment sets it."""
    lengths = (os.environ.get(variable, "").strip() for variable in LENGTH_VARIABLES)
    return next((int(length) for length in lengths if length.isdecimal()), sys.maxsize)


def content_limit(privacy: Privacy) -> int:
    """The most characters that one captured value may have."""
    return min(privacy.max_content_chars, sdk_length_limit())
