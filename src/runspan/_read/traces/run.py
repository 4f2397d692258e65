"""One trace's GenAI work, as judges and their users see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, overload

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import foreign
from runspan._core.events import Usage
from runspan._core.privacy.gate import HASH
from runspan._core.spans import as_plain_data
from runspan._read.traces import conversation, rows
from runspan._read.traces.conversation import ANSWERED, ASKED
from runspan._read.traces.ending import UNFINISHED
from runspan._read.traces.rows import Row, Score
from runspan._read.traces.trace import Trace
from runspan._record.engine.addresses import Address
from runspan._record.scopes.ref import Ref, ref_at

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
SPEAKERS = ("workflow", "dispatch", "chat")
_SILENT = ("embeddings", "retrieval", "tool")


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """One tool call of a run. `arguments` and `result` are None if they were not recorded.

    `ref` is its span, as the `target` of a score.
    """

    name: str
    call_id: str | None
    arguments: Any
    result: Any
    outcome: str
    ref: Ref


@dataclass(frozen=True, kw_only=True)
class RunError:
    """Where a run's failure began. `message` is None if it was not recorded."""

    type: str
    message: str | None
    span_id: str


class Run(Sequence[ReadableSpan]):
    """One trace's GenAI work, whichever library recorded it. `evaluators.runs` gives these.

    Its *top* is the outermost span of that work. It is also a sequence of the trace's spans, in
    the order of their ends and without those of scores.
    """

    def __init__(self, trace: Trace) -> None:
        assert trace.top is not None
        self._trace, self._top = trace, trace.top

    @property
    def trace_id(self) -> str:
        """The trace's id, in hex."""
        return self._trace.id

    @property
    def name(self) -> str:
        """The top span's name."""
        return self._top.name

    @property
    def started(self) -> datetime:
        """When the top began, in UTC."""
        return _EPOCH + timedelta(microseconds=self._top.start_ns // 1000)

    @property
    def duration_s(self) -> float:
        """How long the run took, without the time for which it was paused."""
        return self._trace.ending.duration_ns / 1e9

    @property
    def outcome(self) -> str:
        """How the run ended, such as "done" or "failed", or else "unfinished".

        A run that paused and went on has its last part's outcome. One with several parts side by
        side has the worst outcome that no later part made good.
        """
        return self._trace.ending.outcome

    @cached_property
    def error(self) -> RunError | None:
        """The innermost failure that ended the run, or None if it did not fail."""
        if self.outcome != "failed":
            return None
        cause = self._trace.causes[self._trace.ending.decided_by]
        return RunError(
            type=cause.error_type or "_OTHER", message=cause.error_message, span_id=cause.span_id
        )

    @cached_property
    def ref(self) -> Ref:
        """The top, as the `target` of a score."""
        return ref_at(address_of(self._trace, self._top))

    @property
    def session(self) -> str | None:
        """The session's id as it was recorded, which is a hash by default."""
        return self._top.session or self._trace.only("session")

    @property
    def principal(self) -> str | None:
        """Whom the run was for."""
        return self._top.principal or self._trace.only("principal")

    @property
    def tenant(self) -> str | None:
        """The customer whom the principal belongs to."""
        return self._top.tenant or self._trace.only("tenant")

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The top's labels, or what the user gave another tracer as metadata."""
        labels = self._top.labels or {}
        if self._top.foreign:
            attributes = self._trace.spans[self._top.span_id].attributes
            bare = foreign.is_claude_code(attributes)
            labels = foreign.metadata_in(attributes) | ({} if bare else rows.labels_in(attributes))
        return {key: as_plain_data(value) for key, value in labels.items()}

    @cached_property
    def question(self) -> str | None:
        """What the run was asked: the first question of its top, an agent or a model call."""
        tops = self._trace.tops
        spoken_to = [top for top in tops if top.kind not in _SILENT] or tops
        speakers = sorted(self._speakers(spoken_to[0]), key=attrgetter("start_ns", "depth"))
        return self._said(speakers, ASKED)

    @cached_property
    def answer(self) -> str | None:
        """What the run's last part answered or, if it ended well, the last agent or model in it."""
        if self.outcome == UNFINISHED:
            return None
        last = self._trace.ending.last
        own, *beneath = self._speakers(last)
        if last.outcome != "done" or not beneath:
            return self._said([own], ANSWERED)
        latest_start_ns = max(row.start_ns for row in beneath)
        final = [row for row in beneath if row.end_ns >= latest_start_ns]
        final.sort(key=lambda row: (-row.end_ns, row.depth))
        return self._said([own, *final], ANSWERED)

    def _speakers(self, top: Row) -> Iterator[Row]:
        """`top` and the rows beneath it that converse, apart from what a tool delegated."""
        yield top
        every, delegated_below = self._trace.rows, None
        for row in every[every.index(top) + 1 :]:
            if row.depth <= top.depth:
                return
            if delegated_below is None or row.depth <= delegated_below:
                delegated_below = row.depth if row.tool is not None else None
                if row.kind in SPEAKERS:
                    yield row

    def _said(self, speakers: list[Row], side: conversation.Side) -> str | None:
        """The first question or answer that these rows have. Messages beat any other value."""
        spans = [self._trace.spans[row.span_id] for row in speakers if row.tool is None]
        conversing = (span for span in spans[1:] if conversation.messages(span, side) is not None)
        in_order = chain(spans[:1], conversing, spans[1:])
        texts = (conversation.last_text(span, side) for span in in_order)
        return next((text for text in texts if text is not None), None)

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        """Every tool call, also of sub-agents, in order of start."""
        calls = [row for row in self._trace.rows if row.is_tool_call]
        return [
            ToolCall(
                name=row.tool or row.name,
                call_id=row.call_id,
                arguments=conversation.tool_value(self._trace.spans[row.span_id], ASKED),
                result=conversation.tool_value(self._trace.spans[row.span_id], ANSWERED),
                outcome=row.outcome,
                ref=ref_at(address_of(self._trace, row)),
            )
            for row in sorted(calls, key=attrgetter("start_ns"))
        ]

    @property
    def usage(self) -> Usage:
        """The tokens, each counted once, and the cost."""
        return self._trace.usage

    @property
    def usage_complete(self) -> bool:
        """False if `usage` lacks the tokens of some call."""
        return not any(gap.tokens for gap in self._trace.gaps)

    @property
    def cost_complete(self) -> bool:
        """False if `usage` lacks the cost of some call."""
        return not any(gap.cost for gap in self._trace.gaps)

    @cached_property
    def scores(self) -> list[Score]:
        """The scores on all of its spans, without those that were replaced."""
        return [given.score for row in self._trace.rows for given in row.scores]

    @cached_property
    def _spans(self) -> list[ReadableSpan]:
        return self._trace.work_spans()

    def __len__(self) -> int:
        return len(self._spans)

    @overload
    def __getitem__(self, index: int) -> ReadableSpan: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[ReadableSpan]: ...
    def __getitem__(self, index: int | slice) -> ReadableSpan | Sequence[ReadableSpan]:
        return self._spans[index]

    def __repr__(self) -> str:
        return f"<Run {self.trace_id} {self.name!r} {self.outcome}>"


def address_of(trace: Trace, row: Row) -> Address:
    """The address of one row's span, for a score."""
    top = trace.head
    session = row.session or top.session or ""
    return Address(
        trace_id=trace.id,
        span_id=row.span_id,
        run_id=top.run_id or trace.id,
        scope=None if row.foreign else row.kind,
        root_id=None if row is top else top.span_id,
        session_hash=session if HASH.fullmatch(session) else None,
    )
