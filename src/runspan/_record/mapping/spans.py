"""Turns events into spans on the user's tracer. This is the only code that writes to a span."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from msgspec.structs import astuple, replace
from opentelemetry.context import Context
from opentelemetry.trace import (
    INVALID_SPAN,
    Link,
    Span,
    Status,
    StatusCode,
    Tracer,
    get_current_span,
    set_span_in_context,
)

from runspan._core.conventions import attributes as mapping
from runspan._core.conventions import ids, private_content
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import SCORE_EVENT, SPAN_TEMPLATES, Attributes
from runspan._core.conventions.content import ContentWriter
from runspan._core.conventions.logs import Logs
from runspan._core.conventions.profiles import Dialect, EndingSpan
from runspan._core.events import Check, Ended, Noted, Result, Scored, Started, Usage, kinds
from runspan._core.events.kinds import Kind, Start
from runspan._core.events.place import ANONYMOUS, NOTHING_COUNTED, Counts, Identity, Place
from runspan._core.faults import guarded
from runspan._core.privacy.gate import Gate
from runspan._core.privacy.policy import without_content
from runspan._core.privacy.sharing import note_recording
from runspan._core.texts import encode

# The SDK keeps 128 events per span, and drops the oldest in silence. The rest of that room is
# for what comes at a span's end.
ORDINARY_EVENTS = 96
IMPORTANT_EVENTS = 120
MAX_FINDINGS = 32
SPAN_ATTRIBUTES = 128  # Past that many, the SDK drops the oldest.
DETAILS_EVENT = "gen_ai.client.inference.operation.details"

NOTHING_TO_ADD = Result()

_FOR_CHECKS, _FOR_REMAINDER = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F  # any odd numbers
_WHO = {"principal": n.RUNSPAN_PRINCIPAL_ID, "tenant": n.RUNSPAN_TENANT_ID}
_EXCEPTION_RECORDS = {
    kinds.WORKFLOW: "gen_ai.invoke_agent.exception",
    kinds.DISPATCH: "gen_ai.invoke_agent.exception",
    kinds.TOOL: "gen_ai.execute_tool.exception",
    kinds.CHAT: "gen_ai.client.inference.exception",
    kinds.EMBEDDINGS: "gen_ai.client.embeddings.exception",
}


class Mapper:
    """Writes the spans of one `Telemetry`.

    Args:
        gate: says which content the events may have, and whether it is for spans or log records.
        keeps_content_private: puts content beside each span and not on it.
    """

    def __init__(
        self,
        tracer: Tracer,
        logs: Logs,
        dialect: Dialect,
        *,
        older_names: bool,
        gate: Gate,
        keeps_content_private: bool,
    ) -> None:
        self.report = gate.metadata.report
        self._policy, self._may_have_content = gate.policy, gate.allows_any
        self._is_private = keeps_content_private and gate.allows_any
        self._policy_of_spans = without_content(gate.policy) if self._is_private else gate.policy
        self._last_resource: object = None
        self.dialect = dialect
        self.end_by_size: Callable[[Span, int, int], object] | None = None  # in place of `span.end`
        self._has_unchecked_values = dialect.structured or dialect.is_users
        self._tracer = tracer
        self._logs = logs
        self._older_names = older_names
        self._for_spans = ContentWriter(
            dialect, older_names=older_names, structured=dialect.structured
        )
        self._for_logs = ContentWriter(dialect, older_names=older_names, structured=True)
        self._content_on_spans = gate.mode != "EVENT_ONLY"
        self._content_in_logs = gate.mode in ("EVENT_ONLY", "SPAN_AND_EVENT")

    def begin(
        self, kind: Kind, place: Place, attributes: Attributes, context: Context, time_ns: int
    ) -> Span:
        """Begins the span with its `opening` attributes. Its content is read afterwards."""
        name, span_kind = kind.span_name(place.name), SPAN_TEMPLATES[kind].span_kind
        if not (place.root and self.dialect.detaches(place, above := get_current_span(context))):
            return self._tracer.start_span(
                name, context=context, kind=span_kind, attributes=attributes, start_time=time_ns
            )
        linked = above.get_span_context()
        with ids.ChosenIds(trace_id=ids.trace_hex(linked.trace_id), span_id=None):
            return self._tracer.start_span(
                name,
                context=set_span_in_context(INVALID_SPAN, context),
                kind=span_kind,
                attributes=attributes,
                links=[Link(linked)],
                start_time=time_ns,
            )

    def opening(
        self, kind: Kind, place: Place, payload: Start, given: Mapping[str, Any] | None
    ) -> Attributes:
        """The attributes that a span begins with, which are all that a sampler may need."""
        attributes = mapping.of_start(kind, payload)
        if given:
            attributes = {**given, **attributes}
        if kind.tool_call and place.agent:
            attributes[n.GEN_AI_AGENT_NAME] = place.agent
        if place.root:
            attributes[n.RUNSPAN_RUN_ID] = place.run_id
        if (identity := place.identity) is not ANONYMOUS:
            conversing = kind.content == "messages" or kind.tool_call
            attributes |= self._session(identity, conversing=conversing)
            if place.new_identity or kind.agent:
                attributes |= mapping.known(identity, _WHO)
        if self._older_names:
            attributes |= mapping.older(attributes)
        return attributes

    def _session(self, identity: Identity, *, conversing: bool = False) -> Attributes:
        """The attributes for the session, which most dialects want only where `conversing`."""
        session = identity.conversation_id
        if session is not None and self.dialect.session_id:
            return {n.GEN_AI_CONVERSATION_ID: session, n.SESSION_ID: session}
        return {n.GEN_AI_CONVERSATION_ID: session} if session and conversing else {}

    def end(
        self, span: Span, kind: Kind, place: Place, started: Started, ended: Ended, counts: Counts
    ) -> None:
        """Writes what is known at a scope's end, and ends its span whatever goes wrong."""
        result, time_ns = ended.payload, ended.time_ns or 0
        attributes: Attributes = {}
        private = None
        try:
            self._note_policy(span)
            attributes = self._closing(kind, place, started, ended, counts)
            if counts.remainder is not None:
                self._remainder(span, place, started.payload, counts.remainder, time_ns)
            if counts.findings:
                attributes |= _findings(span, counts.findings, time_ns)
            if kind.tool_call:
                self._for_spans.tool_outline(result.input, result.output, attributes)
            elif self._content_in_logs and kind.generates:
                self._log_details(span, kind, place, started, ended, attributes)
            content = self._content(kind, started, result) if self._may_have_content else {}
            if self.dialect.adapt is not None:
                self._apply_profile(kind, place, started, result, counts, attributes, content)
            if content and self._is_private:
                private = private_content.of_open_span(span, self._policy)
                private.attributes = content
            else:
                attributes |= content
            if len(held := getattr(span, "attributes", None) or ()) > place.opened_with:
                attributes |= self._additions(held, kind, place, started, attributes)
            _set_attributes(span, attributes, are_checked=not self._has_unchecked_values)
            if result.model is not None:
                span.update_name(kind.span_name(place.name))
            if result.error_type is not None:
                self._fail(span, kind, result, time_ns)
        finally:
            if self.end_by_size is None:
                self._end(span, time_ns)
            else:
                self.end_by_size(span, time_ns, _size_of(attributes))
        if place.root:
            self.dialect.root_ended(place, attributes, private)

    def _end(self, span: Span, time_ns: int) -> None:
        span.end(time_ns)
        if self._is_private:
            private_content.release(span)

    def _note_policy(self, span: Span) -> None:
        """Tells guards which policy the spans of this provider have passed already."""
        if (resource := getattr(span, "resource", None)) is not self._last_resource:
            note_recording(resource, self._policy_of_spans)
            self._last_resource = resource

    def _content(self, kind: Kind, started: Started, result: Result) -> Attributes:
        content: Attributes = {}
        if kind.tool_call:
            self._for_spans.tool(result.input, result.output, content)
        elif self._content_on_spans:
            self._for_spans.scope(kind, started, result, content)
        return content

    @guarded("stating the tokens that no model call has")
    def _remainder(
        self, above: Span, place: Place, payload: Start, usage: Usage, time_ns: int
    ) -> None:
        """Makes an extra span for tokens that a scope reported beyond its model calls."""
        attributes = mapping.tokens(usage, with_parts=True) | self._session(place.identity)
        attributes |= mapping.known(usage, {"cost": n.RUNSPAN_USAGE_COST})
        for field in ("model", "provider"):
            if value := getattr(payload, field, None):
                attributes[mapping.MODEL[field]] = value
        if self._older_names:
            attributes |= mapping.older(attributes)
        if self.dialect.adapt is not None:
            ending = EndingSpan(
                attributes=MappingProxyType(attributes),
                kind=kinds.REMAINDER,
                place=replace(place, root=False),
                usage=usage,
            )
            attributes |= {k: v for k, v in self.dialect.adapt(ending).items() if v is not None}
        with ids.ChosenIds(trace_id=None, span_id=_derived_id(place, _FOR_REMAINDER)):
            span = self._instant(kinds.REMAINDER.name, ids.as_api_span(above), attributes, time_ns)
        span.end(time_ns)

    def _additions(
        self, held: Iterable[str], kind: Kind, place: Place, started: Started, closing: Attributes
    ) -> Attributes:
        """Names what other code has set on the span, so that an exporter's gate can find it."""
        opening = self.opening(kind, place, started.payload, started.attributes or started.labels)
        added = [key for key in held if key not in opening and key not in closing]
        return {n.RUNSPAN_ADDED: added} if added else {}

    def _closing(
        self, kind: Kind, place: Place, started: Started, ended: Ended, counts: Counts
    ) -> Attributes:
        """The attributes that a span gets at its end, without content."""
        result = ended.payload
        attributes: Attributes = {n.RUNSPAN_OUTCOME: result.outcome}
        if ended.estimated:
            attributes[n.RUNSPAN_TIME_ESTIMATED] = True
        if result is NOTHING_TO_ADD and counts is NOTHING_COUNTED:
            return attributes
        if result.attributes:
            ours = self.opening(kind, place, started.payload, None) | attributes
            if n.GEN_AI_CONVERSATION_ID in result.attributes:  # It may have been named late.
                attributes |= self._session(place.identity, conversing=True)
            attributes |= {k: v for k, v in result.attributes.items() if k not in ours}
        values = astuple(result)
        for position, key in SPAN_TEMPLATES[kind].of_result:
            if values[position] is not None:
                attributes[key] = values[position]
        if result.time_to_first_chunk is not None:
            attributes[n.GEN_AI_REQUEST_STREAM] = True
        if (total := result.total) is not None:
            if counts.states_tokens:
                attributes |= mapping.tokens(total, with_parts=kind.model_call)
            if kind.totals or (result.usage is not None and not counts.states_tokens):
                attributes |= mapping.known(total, mapping.TOTALS)
            elif counts.states_tokens and total.cost is not None:
                attributes[n.RUNSPAN_USAGE_COST] = total.cost
        if result.billing is not None:
            provider = result.provider or getattr(started.payload, "provider", None)
            attributes |= mapping.billing(result.billing, provider, counts.states_tokens)
        if counts.omitted_events:
            attributes[n.RUNSPAN_EVENTS_OMITTED] = counts.omitted_events
        if self._older_names:
            attributes |= mapping.older(attributes)
        return attributes

    def _log_details(
        self,
        span: Span,
        kind: Kind,
        place: Place,
        started: Started,
        ended: Ended,
        closing: Attributes,
    ) -> None:
        """Emits a chat's attributes and content as the conventions' log record."""
        details = self.opening(kind, place, started.payload, None) | closing
        self._for_logs.scope(kind, started, ended.payload, details)
        self._logs.emit(DETAILS_EVENT, "DEBUG", ids.as_api_span(span), ended.time_ns or 0, details)

    @guarded("applying the profile")
    def _apply_profile(
        self,
        kind: Kind,
        place: Place,
        started: Started,
        result: Result,
        counts: Counts,
        closing: Attributes,
        content: Attributes,
    ) -> None:
        """Adds the profile's attributes: to `content` if they derive from it, or to `closing`."""
        given = started.attributes or started.labels
        plain = self.opening(kind, place, started.payload, given) | closing
        whole = EndingSpan(
            attributes=MappingProxyType(plain | content),
            kind=kind,
            place=place,
            usage=result.total if counts.states_tokens else None,
            start_ns=started.time_ns or 0,
        )
        bare = replace(whole, attributes=MappingProxyType(plain), with_content=False)
        if self._content_on_spans or kind.tool_call:
            whole = replace(
                whole,
                input=result.input or started.input,
                output=result.output,
                system=result.system or started.system,
            )
        added = self._adapted(whole)
        if not (self._is_private or (content and self.dialect.is_users)):
            content |= added
            return
        harmless = self._adapted(bare)
        derived = {key: value for key, value in added.items() if harmless.get(key) != value}
        closing |= {key: value for key, value in added.items() if key not in derived}
        content |= derived
        if derived and self.dialect.is_users:
            content[n.RUNSPAN_DERIVED] = tuple(derived)

    def _adapted(self, span: EndingSpan) -> Attributes:
        """The attributes that the dialect adds, as many as the span has room for."""
        assert self.dialect.adapt is not None
        more = [pair for pair in self.dialect.adapt(span).items() if pair[1] is not None]
        if (room := max(SPAN_ATTRIBUTES - len(span.attributes), 0)) < len(more):
            self.report("a span has no room for %d of its profile's attributes", len(more) - room)
        return dict(more[:room])

    def _fail(self, span: Span, kind: Kind, result: Result, time_ns: int) -> None:
        """Sets the error status, and records the exception as an event and a log record."""
        exception, bare = mapping.of_exception(result), {n.EXCEPTION_TYPE: result.error_type}
        message = exception.get(n.EXCEPTION_MESSAGE) if self._content_on_spans else None
        if message and self._is_private:
            private_content.of_open_span(span, self._policy).error_message, message = message, None
        span.set_status(Status(StatusCode.ERROR, message))
        if exception != bare and self._content_on_spans:
            self._add_event(span, "exception", time_ns, bare, exception)
        if name := _EXCEPTION_RECORDS.get(kind):
            record = exception if self._logs.takes_content else bare
            self._logs.emit(name, "WARN", ids.as_api_span(span), time_ns, record)

    def _add_event(
        self, span: Span, name: str, time_ns: int, bare: Attributes, whole: Attributes
    ) -> None:
        """Adds an event, whose attributes are `whole` with content and `bare` without."""
        if self._is_private and self._content_on_spans:
            private_content.of_open_span(span, self._policy).events[name, time_ns].append(whole)
        is_shown = self._content_on_spans and not self._is_private
        _add_event(span, name, whole if is_shown else bare, time_ns)

    def note(self, span: Span, noted: Noted) -> None:
        whole = bare = mapping.of_note(noted)
        if noted.payload.gated and (self._is_private or not self._content_on_spans):
            bare = mapping.of_note(_without_content(noted))
        self._add_event(span, f"runspan.{noted.payload.kind}", noted.time_ns or 0, bare, whole)

    def score_on(self, span: Span, scored: Scored) -> None:
        """Adds the score to the open span that it judges."""
        self._add_score(span, scored)
        self.log_score(ids.as_api_span(span), scored)

    def score_under(self, judged: Span | None, identity: Identity, scored: Scored) -> Span:
        """Makes a span for the score, in a new trace if nothing is `judged`."""
        time_ns = scored.time_ns or 0
        attributes = {**(scored.labels or {}), **mapping.of_score(scored)}
        attributes |= self._session(identity) | mapping.known(identity, _WHO)
        span = self._instant("evaluation", judged, attributes, time_ns)
        try:
            self._note_policy(span)
            self._add_score(span, scored)
            self.log_score(judged or ids.as_api_span(span), scored)
        finally:
            self._end(span, time_ns)
        return ids.as_api_span(span)

    def _add_score(self, span: Span, scored: Scored) -> None:
        bare, whole = mapping.of_score(scored), _explained(scored)
        self._add_event(span, SCORE_EVENT, scored.time_ns or 0, bare, whole)

    def log_score(self, judged: Span, scored: Scored) -> None:
        attributes = _explained(scored) if self._logs.takes_content else mapping.of_score(scored)
        self._logs.emit(SCORE_EVENT, "INFO", judged, scored.time_ns or 0, attributes)

    def checks(self, agent: Span, place: Place, rows: Sequence[Check], time_ns: int) -> None:
        """Makes one span beneath the agent for its checks, with an event for each."""
        sums: Attributes = {
            f"runspan.check.{field}": sum(getattr(row, field) or 0 for row in rows)
            for field in ("checked", "findings", "not_applicable", "unreachable")
        }
        if len(rows) > IMPORTANT_EVENTS:
            sums[n.RUNSPAN_EVENTS_OMITTED] = len(rows) - IMPORTANT_EVENTS
        with ids.ChosenIds(trace_id=None, span_id=_derived_id(place, _FOR_CHECKS)):
            span = self._instant("checks", agent, sums | self._session(place.identity), time_ns)
        try:
            for row in rows[:IMPORTANT_EVENTS]:
                _add_event(span, "runspan.check", mapping.of_note(Noted("", row)), time_ns)
        finally:
            span.end(time_ns)

    def _instant(
        self, name: str, parent: Span | None, attributes: Attributes, time_ns: int
    ) -> Span:
        """Begins a span for something that takes no time. The caller ends it."""
        context = set_span_in_context(parent, Context()) if parent else Context()
        attributes = {**attributes, n.RUNSPAN_SCOPE: name, n.RUNSPAN_OUTCOME: "done"}
        return self._tracer.start_span(
            f"runspan.{name}", context=context, attributes=attributes, start_time=time_ns
        )


def _derived_id(above: Place, multiplier: int) -> str:
    """An id that follows from the parent's, so that a replay gives the same one."""
    return ids.span_hex(int(above.span_id, 16) * multiplier % 2**64)


def _explained(scored: Scored) -> Attributes:
    """A score's attributes with its explanation."""
    explanation = mapping.text(n.GEN_AI_EVALUATION_EXPLANATION, scored.payload.explanation)
    return mapping.of_score(scored) | explanation


def _findings(span: Span, findings: Mapping[str | None, int], time_ns: int) -> Attributes:
    """The count of findings of each standing. It adds an event if some were left out."""
    if (omitted := sum(findings.values()) - MAX_FINDINGS) > 0:
        overflow = {
            n.RUNSPAN_FINDING_OVERFLOW_WRITTEN: MAX_FINDINGS,
            n.RUNSPAN_FINDING_OVERFLOW_OMITTED: omitted,
        }
        _add_event(span, "runspan.finding.overflow", overflow, time_ns)
    return {
        f"{n.RUNSPAN_FINDING_TOTAL}.{standing}": count
        for standing, count in findings.items()
        if standing
    }


def _size_of(attributes: Attributes) -> int:
    """About the bytes of the content. A character that is not ASCII takes up to three."""
    texts = [encode(v) if type(v) in (dict, list) else v for v in attributes.values()]
    return sum([len(text) * (1 if text.isascii() else 3) for text in texts if type(text) is str])


def _set_attributes(span: Span, attributes: Attributes, *, are_checked: bool) -> None:
    """Sets attributes in the quickest way that this span offers.

    A tracer of the user's own may give spans that have only the essential methods.
    """
    if are_checked and (set_checked := getattr(type(span), "set_checked_attributes", None)):
        set_checked(span, attributes)
    elif len(attributes) > 1 and hasattr(span, "set_attributes"):
        span.set_attributes(attributes)
    else:
        for key, value in attributes.items():
            span.set_attribute(key, value)


def _add_event(span: Span, name: str, attributes: Attributes, time_ns: int) -> None:
    """Adds an event or, on a span that cannot take events, its attributes."""
    if add_event := getattr(span, "add_event", None):
        add_event(name, attributes, time_ns)
        return
    for key, value in attributes.items():
        span.set_attribute(key if key.startswith(f"{name}.") else f"{name}.{key}", value)


def _without_content(noted: Noted) -> Noted:
    note = noted.payload
    return replace(noted, payload=replace(note, **dict.fromkeys(note.gated)))
