"""The small differences between what consumers want, as a table."""

from __future__ import annotations

import msgspec

SCHEMA_URL = "https://opentelemetry.io/schemas/semconv-genai-dev/0.1.0-dev"


class Profile(msgspec.Struct, frozen=True):
    fixed_scope: str | None = None
    content: bool = False  # the default of `Privacy.content`
    structured: bool = False
    session_id: bool = False  # `session.id` on every span
    plain_turns: bool = False  # an agent's messages are this turn's two texts
    tool_objects: bool = False  # every tool value has the conventions' attribute


PROFILES = {
    "default": Profile(),
    "structured": Profile(structured=True),
    "agentcore": Profile(
        fixed_scope="opentelemetry.instrumentation.runspan",
        content=True,
        session_id=True,
        plain_turns=True,
        tool_objects=True,
    ),
}
