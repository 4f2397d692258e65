"""The user's privacy policy, and the environment variables that stand in for its switches."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import force_setattr

from runspan import arguments
from runspan.faults import logger
from runspan.privacy.scanning import compile_pattern

CAPTURE_VARIABLES = (
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
CAPTURE_MODES = ("NO_CONTENT", "SPAN_ONLY", "EVENT_ONLY", "SPAN_AND_EVENT")
LENGTH_VARIABLES = ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")


class Privacy(msgspec.Struct, frozen=True):
    """What may leave the process. A wrong argument raises.

    Args:
        content: prompts, answers and exception text.
        tool_content: tool arguments and results, also inside messages.
        max_content_chars: a longer value is left out, and its size is stated.
        history: "new" sends only the messages that the dispatch's previous chat did not have.
        redact_keys: more names of keys whose values are secret.
        redact_patterns: more RE2 patterns to redact.
        redactor: gets each string after those, and returns what may leave.
        conversation_id: "raw" sends the session id itself, not its SHA-256.
        record_embeddings: keeps vectors, which are otherwise summarised.
        pii: also redacts e-mail addresses, payment cards, IBANs, US social security numbers and
            phone numbers that start with +.
        failed_tool_content: a failed tool's span shows its arguments and its result or error,
            redacted, whatever the other switches say.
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

    def __post_init__(self) -> None:
        for switch in (
            "content",
            "tool_content",
            "record_embeddings",
            "pii",
            "failed_tool_content",
        ):
            arguments.one_of(switch, getattr(self, switch), (True, False, None))
        arguments.positive("max_content_chars", self.max_content_chars)
        arguments.one_of("history", self.history, ("all", "new"))
        arguments.one_of("conversation_id", self.conversation_id, ("hashed", "raw"))
        arguments.has_method("redactor", self.redactor, "__call__", "a function from str to str")
        for name in ("redact_keys", "redact_patterns"):
            given = getattr(self, name) or ()
            strings = tuple(given)
            if isinstance(given, str) or not all(isinstance(s, str) and s for s in strings):
                raise TypeError(f"{name} must be a list of non-empty strings")
            force_setattr(self, name, strings)
        for pattern in self.redact_patterns:
            compile_pattern(pattern)


def check_privacy(privacy: object) -> None:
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
    if privacy.tool_content is not None:
        return bool(privacy.tool_content)
    return os.environ.get("RUNSPAN_CAPTURE_TOOL_CONTENT", "").strip().lower() in ("true", "1")


def sdk_length_limit() -> int:
    """The SDK cuts a longer attribute."""
    lengths = (os.environ.get(variable, "").strip() for variable in LENGTH_VARIABLES)
    return next((int(length) for length in lengths if length.isdecimal()), sys.maxsize)


def content_limit(privacy: Privacy) -> int:
    return min(privacy.max_content_chars, sdk_length_limit())
