"""Decides what each attribute of anyone's span or log record holds, and so which switch it needs.

The names come from the table of tracers. A value that may quote a tool and cannot be taken apart is
"opaque", and needs both switches.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.tracers import BARE_NAMES, Holds
from runspan._core.spans import Attributes, attributes_of
from runspan._core.texts import parse_json
from runspan._core.wire.shapes import TOOL_ROLES

TOOL_EVENT = "gen_ai.tool.message"
_MESSAGE_EVENT = re.compile(r"gen_ai\.((user|system|assistant)\.message|choice)")
_PLAIN_IN_EVENTS = frozenset({"role", "id", "index", "finish_reason", "name"})
_NAMESPACES = (*foreign.NAMESPACES, "runspan.", "event.", "server.", "error.", "exception.")
_FLAT_MESSAGE = re.compile(r"(.*\.\d+\.(?:message\.)?)content")
_BARE_NAME = re.compile(BARE_NAMES)
_PRINTED_DATA = re.compile(r"[\[{]|\w=")
_WORD = re.compile(r"[\w.:/+-]{0,100}", re.ASCII)
_NAMED_AS_CONTENT = re.compile(
    r"(?i)(input|output|arg(ument)?|param(eter)?|result|response|reply|prompt|completion|query"
    r"|question|answer|message|content|text|value|body|payload|data)s?$"
)
# The beginnings of the general conventions' names that describe the host or a request.
_OF_THE_HOST = (
    *("runspan.", "otel.", "error.type", "exception.type", "thread.", "code.", "server.", "url."),
    *("client.", "network.", "net.", "user_agent.", "http.url", "http.target", "http.route"),
    *("http.user_agent", "db.statement", "db.query.text", "db.query.summary", "db.operation"),
)


class Holder(msgspec.Struct, frozen=True, kw_only=True):
    """What is known about the span or the log record that holds some attributes."""

    is_gen_ai: bool
    is_tool: bool = False
    is_model_or_agent: bool = False  # If so, its prose is a conversation.
    is_claude_code: bool = False
    is_ours: bool = False
    opaque_keys: Collection[str] = ()  # those that are content, whatever their names say
    distrusted_keys: Collection[str] = ()  # those that are content if they hold free text


def listed(attributes: Attributes, key: str) -> Collection[str]:
    """The names in an attribute that lists other attributes."""
    names = attributes.get(key)
    return names if isinstance(names, tuple | list) else ()


def has_gen_ai_names(names: Iterable[str]) -> bool:
    return any(name.startswith(foreign.NAMESPACES) for name in names)


def is_gen_ai(span: ReadableSpan) -> bool:
    """Whether another library's span is about models or agents, by the names that it uses."""
    given = attributes_of(span)
    own_keys = given.keys() - listed(given, n.RUNSPAN_LIFTED)
    names = (*own_keys, *(event.name for event in span.events))
    return has_gen_ai_names(names) or foreign.is_claude_code(given)


def may_be_gen_ai(span: ReadableSpan) -> bool:
    """Whether anyone's span shows a sign of GenAI work, even a name with no namespace."""
    given = attributes_of(span)
    keys = (key for holder in (span, *span.events) for key in attributes_of(holder))
    is_known = foreign.is_ours(given) or foreign.kind_of(given) is not None or is_gen_ai(span)
    return is_known or any(map(_BARE_NAME.fullmatch, keys))


def holder_of(span: ReadableSpan, *, distrusts_names: bool) -> Holder:
    """Describes a span for `classify`.

    With `distrusts_names`, free text under a name that runspan does not know is content.
    """
    given = attributes_of(span)
    kind, is_ours = foreign.kind_of(given), foreign.is_ours(given)
    is_claude_code = foreign.is_claude_code(given)
    distrusted: Collection[str] = ()
    if distrusts_names:
        parts = (span, *span.events, *span.links)
        every_key = {key for part in parts for key in attributes_of(part)}
        distrusted = listed(given, n.RUNSPAN_ADDED) if is_ours else every_key
    elif not is_ours:
        distrusted = set(filter(_BARE_NAME.fullmatch, given))
    return Holder(
        is_gen_ai=distrusts_names or is_ours or is_gen_ai(span),
        is_tool=is_claude_code if kind is None else kind.tool_call,
        is_model_or_agent=kind is not None and (kind.model_call or kind.agent),
        is_claude_code=is_claude_code,
        is_ours=is_ours,
        opaque_keys=listed(given, n.RUNSPAN_DERIVED),
        distrusted_keys=distrusted,
    )


def classify(key: str, attributes: Attributes, holder: Holder, event: str = "") -> Holds:
    """What one of `attributes` holds. `event` is the name of the event that has them, if any."""
    value, holds = attributes[key], foreign.what_it_holds(key, holder.is_claude_code)
    is_ours = holder.is_ours and key not in listed(attributes, n.RUNSPAN_ADDED)
    if is_ours and not event and foreign.is_label(key) and key not in holder.opaque_keys:
        return "plain"
    if holds == "error":
        is_flag = isinstance(value, int | float) or value in ("true", "false")
        return "plain" if is_flag else "error"
    if not (holder.is_gen_ai or key in listed(attributes, n.RUNSPAN_LIFTED)):
        return "plain"
    is_of_tool = (holder.is_tool or event == TOOL_EVENT) and key != "metadata"
    if holds == "plain":
        if not _is_unknown_content(key, value, holder, event):
            return "plain"
        if _MESSAGE_EVENT.fullmatch(event) and key in ("content", "message", "body"):
            return "tool" if is_of_tool else _of_message_content(value)
        return "tool" if is_of_tool else "opaque"
    if holds in ("opaque", "messages") and is_of_tool:
        return "tool"
    if holds == "opaque" and key != "metadata":
        return _of_dump(key, value, attributes, holder)
    if holds == "content" and (message := _FLAT_MESSAGE.match(key)):
        is_result = attributes.get(f"{message[1]}role") in TOOL_ROLES
        return "tool" if is_result else _of_message_content(value)
    return holds


def _is_unknown_content(key: str, value: Any, holder: Holder, event: str) -> bool:
    """Whether an attribute that the table of tracers does not list counts as content."""
    if key in holder.opaque_keys:
        return True
    if event.startswith("gen_ai.") and not key.startswith(_NAMESPACES):
        return key.rpartition(".")[2] not in _PLAIN_IN_EVENTS
    is_known = foreign.is_known(key) or key.startswith(_OF_THE_HOST)
    return key in holder.distrusted_keys and not is_known and _is_free_text(key, value)


def _is_free_text(key: str, value: Any) -> bool:
    """Whether a value is more than a number or a word that labels something."""
    if isinstance(value, int | float | None):
        return False
    if isinstance(value, tuple | list):
        return any(_is_free_text(key, item) for item in value)
    is_word = isinstance(value, str) and _WORD.fullmatch(value)
    return not is_word or bool(_NAMED_AS_CONTENT.search(key))


def _of_message_content(value: Any) -> Holds:
    """Classifies a message's content, which may have tool calls among its parts.

    Those can be found only in JSON, so other printed data is opaque.
    """
    is_printed_data = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return "opaque" if is_printed_data and parse_json(value) is None else "value"


def _of_dump(key: str, value: Any, attributes: Attributes, holder: Holder) -> Holds:
    """Classifies a dump of a span's input or output.

    A dump is a conversation only if runspan wrote it, or a model or an agent has it as prose.
    """
    if holder.is_ours and key not in listed(attributes, n.RUNSPAN_ADDED):
        return "value"
    is_prose = isinstance(value, str) and not _PRINTED_DATA.search(value)
    return "content" if holder.is_model_or_agent and is_prose else "opaque"
