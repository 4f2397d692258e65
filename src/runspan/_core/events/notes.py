"""Point events: things that happen during a scope."""

from __future__ import annotations

from typing import Any, Literal

from runspan._core.events.payload import Payload
from runspan._core.events.usage import Amount, Count


class Text(Payload, frozen=True):
    """Something the model said."""

    gated = {"text": "content"}
    text: Any = None
    chars: Count | None = None


class Reasoning(Text, frozen=True):
    """Something the model thought."""


class TextChunk(Text, frozen=True):
    """A piece of a streamed answer."""

    tier = "firehose"
    index: Count | None = None


class ReasoningChunk(TextChunk, frozen=True):
    """A piece of streamed reasoning."""


class ToolOutput(Payload, frozen=True):
    """A piece of what a running tool printed."""

    tier = "firehose"
    gated = {"text": "tool_content"}
    text: Any = None
    call_id: str | None = None
    channel: Literal["stdout", "stderr"] | None = None
    index: Count | None = None


class Phase(Payload, frozen=True):
    """The scope entered a named phase."""

    name: str | None = None


class Warning(Payload, frozen=True):
    """Something worth a look. A run emits each code and message once."""

    tier = "minimal"
    gated = {"message": "content"}
    code: str
    message: Any = None
    level: Literal["info", "warning", "error"] | None = "warning"


class Retry(Payload, frozen=True):
    """Another try was scheduled."""

    tier = "minimal"
    gated = {"message": "content"}
    attempt: Count | None = None
    max_attempts: Count | None = None
    delay_s: Amount | None = None
    error_type: str | None = None
    message: Any = None


class Fallback(Payload, frozen=True):
    """The work moved to a substitute."""

    tier = "minimal"
    gated = {"message": "content"}
    subject: Literal["agent", "model", "provider", "tool"] | None = None
    source: str | None = None
    target: str | None = None
    reason: Literal["quota", "unavailable", "error"] | None = None
    reset_at: str | float | None = None
    message: Any = None


class ModelRoute(Payload, frozen=True):
    """A router chose a model."""

    choice: str | None = None
    model: str | None = None
    reason: Literal["selected", "low_confidence", "router_unavailable"] | None = None
    confidence: float | None = None


class Permission(Payload, frozen=True):
    """A rule or a person ruled on an action."""

    gated = {"reason": "content", "target": "tool_content"}
    verdict: Literal["allow", "deny", "ask", "halt"] | None = None
    capability: str | None = None
    tool: str | None = None
    call_id: str | None = None
    rule_id: str | None = None
    reason: Any = None
    target: Any = None


class Pause(Payload, frozen=True):
    """The run stopped to wait."""

    tier = "minimal"
    gated = {"question": "content"}
    reason: Literal["approval", "input", "quota"] | None = None
    reset_at: str | float | None = None
    question: Any = None


class Resume(Payload, frozen=True):
    """The run went on after a pause."""

    tier = "minimal"
    gated = {"answer": "content"}
    reason: Literal["approval", "input", "quota"] | None = None
    reset_at: str | float | None = None
    paused_s: Amount | None = None
    answer: Any = None


class Compaction(Payload, frozen=True):
    """The history was shortened."""

    gated = {"summary": "content"}
    strategy: str | None = None
    unit: Literal["messages", "tokens", "chars"] | None = None
    before: Count | None = None
    after: Count | None = None
    summary: Any = None


class UsageReport(Payload, frozen=True):
    """Tokens spent. Reports add up, and a `cumulative` one restates those before it."""

    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    reasoning: Count | None = None
    cost: Amount | None = None
    currency: str | None = None
    model: str | None = None
    provider: str | None = None
    cumulative: bool | None = None
    complete: bool | None = None
    cache_write_1h: Count | None = None


class Budget(Payload, frozen=True):
    """A budget was reached."""

    tier = "minimal"
    resource: Literal["tokens", "cost", "attempts", "time"] | None = None
    limit: float | None = None
    actual: float | None = None
    action: Literal["warn", "degrade", "abort"] | None = None


class Raw(Payload, frozen=True):
    """A line that no parser understood."""

    tier = "firehose"
    gated = {"preview": "tool_content"}
    bytes: Count | None = None
    truncated: bool | None = None
    preview: Any = None


StopReason = Literal[
    "completed",
    "max_turns",
    "idle_timeout",
    "deadline",
    "cancelled",
    "steered",
    "oversized_event",
    "error",
]


class Stopped(Payload, frozen=True):
    """Why an agent's stream stopped."""

    tier = "minimal"
    reason: StopReason | None = None
