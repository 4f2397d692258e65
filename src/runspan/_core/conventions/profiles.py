"""Profiles: the small differences in how each back end or evaluator wants its spans."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

import msgspec
from opentelemetry.trace import Span

from runspan._core import arguments
from runspan._core.conventions.private_content import PrivateContent
from runspan._core.events import Content, Usage
from runspan._core.events.kinds import Kind
from runspan._core.events.place import Place

SCHEMA_URL = "https://opentelemetry.io/schemas/semconv-genai-dev/0.1.0-dev"

AGENTCORE_SCOPE = "opentelemetry.instrumentation.runspan"
ProfileName = Literal["default", "structured", "agentcore", "phoenix", "mlflow", "langfuse"]
ExtraAttributes = Callable[[Mapping[str, Any]], Mapping[str, Any] | None]


class Profile:
    """A profile of your own, for `Telemetry(profile=)`.

    As each span ends, `extra_attributes` gets its attributes and returns more. It sees only what
    passed the privacy policy, and cannot replace an attribute that is already there. If it
    raises, the span goes without the extra attributes and the fault is reported. For a span that
    has content it is also called without that, to learn which of its attributes are content.
    """

    def __init__(self, *, extra_attributes: ExtraAttributes | None = None) -> None:
        wanted = "a function of a span's attributes"
        arguments.has_method("extra_attributes", extra_attributes, "__call__", wanted)
        self.extra_attributes = extra_attributes


class EndingSpan(msgspec.Struct, frozen=True, kw_only=True):
    """A span that is about to end, as a dialect's `adapt` function sees it.

    Its content has passed the gate, and is None if it may not leave.
    """

    attributes: Mapping[str, Any]
    kind: Kind
    place: Place
    usage: Usage | None  # only on the one span that states these tokens
    start_ns: int = 0
    input: Content | None = None
    output: Content | None = None
    system: Content | None = None
    with_content: bool = True  # False for the copy of a span that must have no content


class Dialect:
    """The settings behind a profile, which say how spans are written for one consumer.

    `adapt` gets each span as it ends, and returns attributes to add or replace.
    """

    def __init__(
        self,
        *,
        fixed_scope: str | None = None,
        content_by_default: bool = False,
        structured: bool = False,
        session_id: bool = False,
        needs_session: bool = False,
        plain_turns: bool = False,
        bare_results: bool = False,
        counts_agents: bool = True,
        adapt: Callable[[EndingSpan], Mapping[str, Any]] | None = None,
        is_users: bool = False,
    ) -> None:
        self.fixed_scope = fixed_scope
        self.content_by_default = content_by_default
        self.structured = structured
        self.session_id = session_id  # `session.id` on every span
        self.needs_session = needs_session
        self.plain_turns = plain_turns  # an agent's messages are this turn's two texts
        self.bare_results = bare_results  # a tool's result is not wrapped in an object
        self.counts_agents = counts_agents  # tokens count on an agent's own span
        self.adapt = adapt
        self.is_users = is_users  # whether `adapt` is the user's code, which may copy content

    def watch(self, provider: Any) -> None:
        """Called with the SDK provider that will make the spans."""

    def detaches(self, root: Place, above: Span) -> bool:
        """Whether a run that begins under another library's span gets no parent, but a link."""
        return False

    def root_ended(
        self, root: Place, attributes: Mapping[str, Any], private: PrivateContent | None
    ) -> None:
        """Called with the last attributes and the private content of a run's top span."""


DIALECTS = {
    "default": Dialect(),
    "structured": Dialect(structured=True),
    "agentcore": Dialect(
        fixed_scope=AGENTCORE_SCOPE,
        content_by_default=True,
        session_id=True,
        needs_session=True,
        plain_turns=True,
        bare_results=True,
    ),
}
BACKENDS = ("phoenix", "mlflow", "langfuse")  # Each has a module that loads on first use.
SOURCES = (*BACKENDS, "jaeger", "tempo")  # the back ends that runs can be read from
PROFILES = (*DIALECTS, *BACKENDS)
