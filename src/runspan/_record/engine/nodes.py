"""The engine's record of a scope. Code outside the engine only hands it back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace
from opentelemetry.trace import Span

from runspan._core.events import Check, Result, Started, Usage
from runspan._core.events.kinds import Kind
from runspan._core.events.place import Place
from runspan._core.events.result import Outcome
from runspan._core.privacy.gate import Gate
from runspan._core.privacy.history import History
from runspan._core.privacy.quotes import ToolCall
from runspan._core.privacy.tools import Rule
from runspan._record.engine.runs import LiveRun
from runspan._record.mapping.spans import NOTHING_TO_ADD
from runspan._send.delivery.hub import Channels

UNSET: Any = msgspec.UNSET


class Draft(msgspec.Struct, eq=False, gc=False):
    """What has been recorded so far.

    Only `drafts`, `tool_calls` and `model_calls` write it. A tool's values wait outside
    `result`, since the outcome decides what may leave of them.
    """

    result: Result = NOTHING_TO_ADD
    outcome: Outcome | None = None  # None until something states one
    arguments: Any = UNSET
    executed_arguments: Any = UNSET
    returned: Any = UNSET
    rule: Rule | None = None  # a tool call's own; None if it goes by its tool's name
    call: ToolCall | None = None  # a tool's values, kept if an error's text could leave
    from_reply: frozenset[str] = frozenset()  # fields that a framework may not overwrite
    requests: int = 0  # how many a model call has had from traced clients
    chunk_times_ns: list[int] | None = None  # the last to be in the metrics, and those since
    chunk_labels: dict[str, Any] | None = None
    timed_by_client: bool = False


class Agent(msgspec.Struct, eq=False):
    """What the scopes of one dispatch share. A root that is no dispatch has one with no name."""

    name: str | None = None
    span_id: str = ""
    model_calls: int = 0
    tool_calls: int = 0
    history: History | None = None


class ChildTotals(msgspec.Struct, eq=False, gc=False):
    """What the scopes beneath an open scope have spent so far."""

    usage: Usage | None = None
    spenders: int = 0  # model calls and agents that are still open
    on_spans: Usage | None = None  # the part that their spans have in `gen_ai.usage.*`
    lacks_usage: bool = False
    unpriced: int = 0  # scopes whose cost is unknown
    estimates: int = 0  # scopes whose cost is an estimate


class Tally(msgspec.Struct, eq=False):
    """State that only some scopes need, and that is made at its first use."""

    numbers: dict[Kind, int] = {}  # of the latest attempt and turn
    span_events: int = 0
    omitted_events: int = 0
    findings: dict[str | None, int] = {}
    checks: dict[tuple[str, str | None], Check] = {}
    streams: dict[Any, Any] = {}
    reported: dict[Any, Usage] = {}
    reports_complete: bool | None = None
    refused: bool = False
    on_end: list[Callable[[], object]] = []  # to call just before it ends


class Integration(Protocol):
    """What the engine needs of the integration that started a scope."""

    control_flow: dict[type[BaseException], Outcome]

    def _scope_ended(self, node: Node) -> None: ...


class Node(msgspec.Struct, eq=False):
    """One scope. It is `live` if it has a recording span or a sink that gets its events."""

    kind: Kind
    place: Place
    run: LiveRun
    parent: Node | None
    agent: Agent
    gate: Gate
    channels: Channels  # of the sinks that this scope, or one above it, was given
    start_ns: int
    draft: Draft
    started: Started = UNSET  # set once its span has begun
    own_channels: Channels = ()
    integration: Integration | None = None
    holder: object = None  # a weak reference to its `Scope`, which tells when that is dropped
    span: Span | None = None  # while it records
    handle: Span | None = None  # the span to put in the context; None with no SDK
    live: bool = False
    ended: bool = False
    beneath: ChildTotals | None = None
    tallied: Tally | None = None

    @property
    def tally(self) -> Tally:
        if self.tallied is None:
            self.tallied = Tally()
        return self.tallied

    def release(self) -> None:
        """Frees the content of an ended scope, which its user may hold on to for long."""
        draft = self.draft
        draft.result, draft.call = NOTHING_TO_ADD, None
        draft.arguments = draft.executed_arguments = draft.returned = UNSET
        self.span = self.tallied = self.holder = None
        if self.gate.content:
            self.started = replace(self.started, input=None, system=None, tools=None)
            if self.agent.span_id == self.started.id:
                self.agent.history = None

    def open_parent(self) -> Node | None:
        """The nearest open scope above. It unlinks the ended scopes between, to free them."""
        above = self.parent
        while above is not None and above.ended:
            above = self.parent = above.parent
        return above

    def upwards(self) -> Iterator[Node]:
        """The open scopes from this one to the top."""
        node = self.open_parent() if self.ended else self
        while node is not None:
            yield node
            node = node.open_parent()

    def nearest(self, kind: Kind) -> Node | None:
        """The innermost open scope of this kind, starting with this one."""
        return next((node for node in self.upwards() if node.kind is kind), None)
