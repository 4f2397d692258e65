"""The four events, and the envelope in which a sink gets them."""

from __future__ import annotations

from typing import Annotated, Any, Literal, get_args

import msgspec

from runspan._core.events import notes
from runspan._core.events.kinds import KINDS, Start
from runspan._core.events.payload import Payload
from runspan._core.events.result import Result
from runspan._core.events.rows import Row

ID_PATTERNS = {
    "run_id": r"[A-Za-z0-9_.:-]{1,128}",
    "trace_id": r"[0-9a-f]{32}",
    "span_id": r"[0-9a-f]{16}",
}

TraceId = Annotated[str, msgspec.Meta(pattern=rf"^{ID_PATTERNS['trace_id']}\Z")]
SpanId = Annotated[str, msgspec.Meta(pattern=rf"^{ID_PATTERNS['span_id']}\Z")]

Note = (
    notes.Text
    | notes.Reasoning
    | notes.TextChunk
    | notes.ReasoningChunk
    | notes.ToolOutput
    | notes.Phase
    | notes.Warning
    | notes.Retry
    | notes.Fallback
    | notes.ModelRoute
    | notes.Permission
    | notes.Pause
    | notes.Resume
    | notes.Compaction
    | notes.UsageReport
    | notes.Budget
    | notes.Raw
    | notes.Stopped
    | Row
)


class Score(Payload, frozen=True):
    """A judgement. It needs a name, and a finite value or a label.

    It replaces an earlier one with the same span, `name` and `by`. `judge` names the function
    that `evaluate_runs` got it from, and `judge_version` is a digest of that function's code, with
    the number of parts that it judged. `session` is set if the score is of that whole session.
    """

    tier = "minimal"
    gated = {"explanation": "content"}
    name: str
    value: float | None = None
    label: str | None = None
    explanation: Any = None
    threshold: float | None = None
    evaluator: Literal["llm", "function", "heuristic", "human"] | None = None
    by: str | None = None
    judge: str | None = None
    judge_version: str | None = None
    session: str | None = None


class _Event(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="type", tag=str.lower):
    """The base class of the four events.

    `id` is the producer's own name for the scope, and becomes the span id by the time that a sink
    gets the event. A `time_ns` that is left out means now.
    """

    id: str


class Started(_Event, frozen=True):
    """A scope began.

    `session` is the raw id. Sinks get `conversation_id` in its place, which is never hashed
    again. `run_id` marks a root. `trace_id` and `span_id` are hex, and only a provider with
    `runspan.export.id_generator()` honours them.
    """

    payload: Start
    parent_id: str | None = None
    time_ns: int | None = None
    input: Any = None
    system: Any = None
    tools: Any = None
    attributes: dict[str, Any] | None = None
    labels: dict[str, Any] | None = None
    session: str | None = None
    conversation_id: str | None = None
    principal: str | None = None
    tenant: str | None = None
    estimated: bool = False
    run_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None


class Ended(_Event, frozen=True):
    """A scope ended. runspan fills in `duration_ns`."""

    payload: Result = Result()
    time_ns: int | None = None
    estimated: bool = False
    duration_ns: int | None = None


class Noted(_Event, frozen=True):
    """Something happened in a scope.

    runspan fills in `cut`, which counts what long fields lost, and `filed`, which keeps a
    replayed note from being taken for a repeat.
    """

    payload: Note
    time_ns: int | None = None
    cut: dict[str, int] | None = None
    filed: bool = False


class Scored(_Event, frozen=True):
    """A scope was judged. runspan fills in the fields after `time_ns`."""

    payload: Score
    time_ns: int | None = None
    target: str | None = None
    target_ref: str | None = None
    unparented: Literal["run_unknown", "owner_unverified"] | None = None
    span_id: SpanId | None = None
    labels: dict[str, Any] | None = None


Event = Started | Ended | Noted | Scored


class Envelope(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One event with its place in the run. Ids are hex.

    `kind` is "tool.started", "tool.ended" and the like, a note's kind, or "score". `scope`,
    `name` and the span ids describe the scope that the event belongs to, and `root` says
    whether that is the top of its run in this process.
    """

    version: int
    seq: int
    time_ns: int
    kind: str
    source: str
    run_id: str
    trace_id: TraceId
    span_id: SpanId
    event: Event
    parent_span_id: SpanId | None = None
    scope: str | None = None
    name: str | None = None
    root: bool = False
    session: str | None = None
    principal: str | None = None
    tenant: str | None = None


ENVELOPE_VERSION = 1
SCOPE_KINDS: tuple[str, ...] = tuple(KINDS)
NOTE_KINDS: tuple[str, ...] = tuple(note.kind for note in get_args(Note))
