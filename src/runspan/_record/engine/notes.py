"""Records point events on the right scope, after the gate has checked them."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.trace import INVALID_SPAN

from runspan._core import events
from runspan._core.events import Content, Noted, kinds
from runspan._core.events.payload import FrozenDict
from runspan._core.events.rows import Row
from runspan._core.events.stream import Note
from runspan._core.faults import Reporter, guarded
from runspan._core.privacy.chunks import ChunkRedactor
from runspan._core.privacy.history import hash_of_copy
from runspan._core.privacy.metadata import MAX_ITEMS
from runspan._core.privacy.tools import NO_RULE
from runspan._record.engine import drafts, errors, rows, tool_calls, totals
from runspan._record.engine.nodes import Node
from runspan._record.mapping.metrics import Metrics
from runspan._record.mapping.spans import IMPORTANT_EVENTS, MAX_FINDINGS, ORDINARY_EVENTS, Mapper
from runspan._send.delivery.channel import Channel
from runspan._send.delivery.hub import Hub
from runspan._send.delivery.settings import LEVELS

PREVIEW_CHARS = 2000
WARNINGS_PER_RUN = 1024

_REFUSALS = ("deny", "halt")
_REQUIRED = {"warning": "code", "check": "name"}


def tier_of(note: Note) -> str:
    """The lowest tier of sink that gets the note. A refusal or a truncated line reaches all."""
    refusal = isinstance(note, events.Permission) and note.verdict in _REFUSALS
    return "minimal" if refusal or (isinstance(note, events.Raw) and note.truncated) else note.tier


class Notes:
    """Gives each note to the span, the sinks and the metrics that want it."""

    def __init__(
        self,
        *,
        report: Reporter,
        mapper: Mapper,
        metrics: Metrics,
        hub: Hub,
        explainability: bool,
        all_checks: bool,
    ) -> None:
        self.report = report
        self.lock = threading.RLock()  # the engine's, so that a span cannot end under a note
        self._mapper = mapper
        self._metrics = metrics
        self._hub = hub
        self._explainability = explainability
        self._all_checks = all_checks

    @guarded("filing a note")
    def file(
        self,
        node: Node | None,
        note: Any,
        open_nodes: Mapping[str, Node],
        given: Noted | None = None,
    ) -> None:
        """Records a note on `node`, or on the nearest open scope above it.

        `given` is the producer's own event, if it has one.
        """
        if not isinstance(note, Note):
            self.report("note() takes a payload of runspan.events, not %s", type(note).__name__)
            return
        if isinstance(note, Row) and not self._explainability:
            return
        if node is not None and node.ended:
            node = node.open_parent()
        if node is None:
            self.report("a %s note has no open scope to go on; it is left out", note.kind)
            return
        cut = dict(given.cut or {}) if given else {}
        note = node.gate.metadata.payload(note, cut)
        if (required := _REQUIRED.get(note.kind)) and not getattr(note, required):
            self.report("a %s note needs its %s; it is left out", note.kind, required)
            return
        filed = given is not None and given.filed
        if isinstance(note, Row) and not filed:
            node, note = rows.place(node, note, open_nodes)
        with self.lock:
            note = self._account(node, note, filed)
        if note is not None:
            self._send(node, note, (given and given.time_ns) or node.run.now(), cut, filed)

    def _account(self, node: Node, note: Note, filed: bool) -> Note | None:
        """Counts what the note changes, sampled or not. Returns None for a repeat."""
        match note:
            case events.UsageReport():
                if note.complete is None and (note.input is None or note.output is None):
                    note = replace(note, complete=False)
                totals.report(node, note)
            case events.Fallback():
                totals.fall_back(node)
            case events.Retry() if self._metrics.wanted:
                self._metrics.record("runspan.task.retries", 1)
            case events.Permission() if note.verdict in _REFUSALS and node.kind.tool_call:
                node.tally.refused = True
                drafts.conclude(node, node.draft.outcome or "rejected")
            case events.Warning() if not filed and _is_repeat(node, note):
                node.run.warning_repeats += 1
                return None
            case events.Check():
                rows.add_check(node, note)
            case events.Finding():
                findings = node.tally.findings
                findings[note.standing] = findings.get(note.standing, 0) + 1
        return note

    def _send(self, node: Node, note: Any, time: int, cut: dict[str, int], filed: bool) -> None:
        """Redacts the note, and gives it to the span and the sinks that take its tier."""
        tier = tier_of(note)
        level = max((c.settings.level for c in self._listeners(node)), default=-1)
        on_span = node.span is not None and tier != "firehose" and type(note) is not events.Check
        if not on_span and level < LEVELS[tier]:
            return
        if isinstance(note, events.Text) and note.chars is None and isinstance(note.text, str):
            note = replace(note, chars=len(note.text))
        if isinstance(note, events.TextChunk | events.ToolOutput) and not filed:
            self._chunk(node, note, time)
            return
        if isinstance(note, events.Decision) and level < LEVELS["firehose"]:
            note = replace(note, state=None, answers=None)
        gated = {field: self._admit(node, note, field, cut) for field in note.gated}
        noted = self._noted(node, replace(note, **gated), time, cut)
        if on_span and not (type(note) is events.Finding and _findings(node) > MAX_FINDINGS):
            self._on_span(node, noted, important=tier == "minimal" or isinstance(note, Row))
        self._hub.publish(self._listeners(node), node.place, noted, note.kind, tier)

    def _listeners(self, node: Node) -> list[Channel]:
        return self._hub.listeners(node.place, node.channels)

    def _noted(self, node: Node, note: Note, time: int, cut: dict[str, int]) -> Noted:
        lost = FrozenDict(cut) if cut else None
        return Noted(id=node.place.span_id, payload=note, time_ns=time, cut=lost, filed=True)

    @guarded("adding a span event")
    def _on_span(self, node: Node, noted: Noted, *, important: bool) -> None:
        """Adds a span event, or counts it as omitted if the span has no more room."""
        with self.lock:
            if node.span is None:
                return
            tally = node.tally
            if tally.span_events < (IMPORTANT_EVENTS if important else ORDINARY_EVENTS):
                tally.span_events += 1
                self._mapper.note(node.span, noted)
            else:
                tally.omitted_events += 1

    def _admit(self, node: Node, note: Note, field: str, cut: dict[str, int]) -> Content | None:
        """What may leave of one content field of a note."""
        value, gate = getattr(note, field), node.gate
        if not gate.allows(note.gated[field]):
            return None
        if field == "unsupported_values" and isinstance(value, list | tuple | set):
            if len(value) > MAX_ITEMS:
                cut[field] = len(value) - MAX_ITEMS
            value = list(value)[:MAX_ITEMS]
        if field == "message" and value is not None and node.run.tool_calls is not None:
            return errors.admitted(node, value)
        if note.gated[field] == "content":
            return gate.admit(value, field, calls=node.run.call_rules)
        if field == "preview" and isinstance(value, str):
            # Redaction reads past the cut, so that no half of a secret is left.
            content = gate.values.redact(gate.values.copy(value[: 4 * PREVIEW_CHARS], "a raw line"))
            return replace(content, text=content.text and content.text[:PREVIEW_CHARS])
        return gate.admit_tool_text(value, getattr(note, "tool", None) or node.place.name)

    def _chunk(self, node: Node, note: Any, time: int) -> None:
        """Publishes a chunk of a stream, redacted by whole lines if its text may leave."""
        key = note.kind, getattr(note, "call_id", None), getattr(note, "channel", None)
        with self.lock:
            stream = node.tally.streams.setdefault(key, _Stream(replace(note, text=None)))
            if not (node.gate.allows(note.gated["text"]) and isinstance(note.text, str)):
                pieces = [stream.numbered(replace(note, text=None))]
            else:
                if stream.redactor_of_lines is None:
                    rule = node.gate.tools.rules.get(node.place.name, NO_RULE)
                    redactor = rule.redactor if node.kind.tool_call else None
                    stream.redactor_of_lines = ChunkRedactor(
                        node.gate.values, redactor or node.gate.values.redactor
                    )
                pieces = stream.chunks_of(stream.redactor_of_lines.feed(note.text))
        self._publish_chunks(node, pieces, time)

    def _publish_chunks(self, node: Node, pieces: list[Any], time: int) -> None:
        for piece in pieces:
            noted = self._noted(node, piece, time, {})
            self._hub.publish(self._listeners(node), node.place, noted, piece.kind, "firehose")

    @guarded("closing a scope's notes")
    def finish(self, node: Node, time: int) -> None:
        """Records what waited for the scope's end: the last line of a stream, a refusal, checks."""
        tally = node.tally
        for stream in tally.streams.values():
            if stream.redactor_of_lines is not None:
                self._publish_chunks(
                    node, stream.chunks_of(stream.redactor_of_lines.finish()), time
                )
        if node.kind.tool_call and node.draft.outcome == "rejected" and not tally.refused:
            refusal = events.Permission(
                verdict="deny", tool=node.place.name, call_id=tool_calls.call_id_of(node)
            )
            self._send(node, refusal, time, cut={}, filed=False)
        checks = tally.checks and rows.exported_checks(node, self._all_checks)
        if checks and node.span is not None:
            self._mapper.checks(node.handle or INVALID_SPAN, node.place, checks, time)


class _Stream:
    """The chunks of one kind in one scope, which are cut anew at line ends."""

    def __init__(self, first: Any) -> None:
        self.redactor_of_lines: ChunkRedactor | None = None
        self._first = first
        self._index = 0

    def numbered(self, chunk: Any) -> Any:
        """The chunk with the next index, unless it has its own."""
        self._index += 1
        return chunk if chunk.index is not None else replace(chunk, index=self._index - 1)

    def chunks_of(self, pieces: list[Content]) -> list[Any]:
        """A numbered chunk for each redacted piece of text."""
        chunks = [self.numbered(replace(self._first, text=piece, index=None)) for piece in pieces]
        if isinstance(self._first, events.Text):
            return [
                replace(c, chars=c.text.omitted_chars or len(c.text.text or "")) for c in chunks
            ]
        return chunks


def _findings(node: Node) -> int:
    return sum(node.tally.findings.values())


def _is_repeat(node: Node, warning: events.Warning) -> bool:
    """Whether the run has had this warning before.

    A warning is recorded once, and once more if it was outside any attempt and now recurs inside
    one.
    """
    message = warning.message
    key = hash((warning.code, message if type(message) is str else hash_of_copy(message)))
    seen = node.run.warnings = node.run.warnings or {}
    in_attempt = node.nearest(kinds.ATTEMPT) is not None
    if key in seen and (seen[key] or not in_attempt):
        return True
    if key in seen or len(seen) < WARNINGS_PER_RUN:
        seen[key] = in_attempt
    return False
