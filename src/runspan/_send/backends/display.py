"""What the back ends' profiles share: a span's input and output as people read them."""

from __future__ import annotations

from typing import Any, NamedTuple

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.content import is_message, last_said
from runspan._core.conventions.profiles import EndingSpan
from runspan._core.events import Content, kinds

_OPENINFERENCE_KINDS = {
    kinds.CHAT: "LLM",
    kinds.DISPATCH: "AGENT",
    kinds.EMBEDDINGS: "EMBEDDING",
    kinds.RETRIEVAL: "RETRIEVER",
    kinds.TOOL: "TOOL",
}
SUMMARY_KEYS = ("input.", "output.", "user.id", n.SESSION_ID, "openinference.span.kind")


class Shown(NamedTuple):
    """The text to display for an input or an output."""

    text: str
    is_json: bool


def question(span: EndingSpan) -> Shown | None:
    return _shown(span, span.input, "user")


def answer(span: EndingSpan) -> Shown | None:
    return _shown(span, span.output, "assistant")


def _shown(span: EndingSpan, content: Content | None, role: str) -> Shown | None:
    """What to display of the content. For a conversation, that is the last text from `role`."""
    if content is None or content.text is None:
        return None
    may_converse = span.kind.content == "messages" or (span.place.root and not span.kind.tool_call)
    if may_converse and (said := last_said(messages_in(content), role)):
        return Shown(said, is_json=False)
    return Shown(content.text, is_json=content.type != "string")


def messages_in(content: Content | None) -> list[Any]:
    """The conventions' messages, or none if the content is anything else."""
    value = content.value if content is not None and content.type == "array" else None
    return value if value and all(map(_has_typed_parts, value)) else []


def _has_typed_parts(value: Any) -> bool:
    return is_message(value) and all(isinstance(p, dict) and "type" in p for p in value["parts"])


def as_value(side: str, shown: Shown | None) -> Attributes:
    """An input or an output under OpenInference's names, which all three back ends read."""
    if shown is None:
        return {}
    mime_type = "application/json" if shown.is_json else "text/plain"
    return {f"{side}.value": shown.text, f"{side}.mime_type": mime_type}


def openinference(span: EndingSpan) -> Attributes:
    """The span's type and user and, unless it is a chat, its input and output."""
    found: Attributes = {
        "openinference.span.kind": _OPENINFERENCE_KINDS.get(span.kind, "CHAIN"),
        "user.id": span.place.identity.principal,
        n.SESSION_ID: span.place.identity.conversation_id,
    }
    if not span.kind.generates:
        found |= as_value("input", question(span)) | as_value("output", answer(span))
    return found


def labels(span: EndingSpan) -> dict[str, Any]:
    """The span's labels, with its tenant as one of them."""
    tenant = span.place.identity.tenant
    return {**({"tenant": tenant} if tenant else {}), **(span.place.labels or {})}
