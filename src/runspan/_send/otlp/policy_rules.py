"""Applies one privacy policy to each part of a span or a log record."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import msgspec
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import SCORE_EVENT
from runspan._core.conventions.tracers import Holds
from runspan._core.events import Content, kinds
from runspan._core.privacy.gate import HASH, Gate, hash_session
from runspan._core.privacy.quotes import traces_with_hidden_values
from runspan._core.redaction.redactor import REDACTED
from runspan._core.spans import Attributes, as_plain_data, attributes_of, ids_of
from runspan._core.texts import as_data
from runspan._core.wire.replies import error_code
from runspan._send.otlp import error_texts
from runspan._send.otlp.classifying import TOOL_EVENT, Holder, classify, has_gen_ai_names, listed

_IDENTITIES = (
    "user.id",
    "enduser.id",
    n.RUNSPAN_PRINCIPAL_ID,
    n.RUNSPAN_TENANT_ID,
    n.RUNSPAN_EVAL_BY,
)


class _Treatment(msgspec.Struct, frozen=True, kw_only=True):
    """How the attributes of one span or record are treated."""

    holder: Holder
    shows_errors: bool
    shows_tool_values: bool
    hidden_errors: Collection[str] = ()  # the messages to take out of plain values


class PolicyRules:
    """One policy, as it applies to what has been recorded already.

    `own_errors_are_clean` says that runspan's own error texts quote no tool's value that this
    policy hides. Any other error may quote anything, and so needs both switches.
    """

    def __init__(self, gate: Gate, *, keeps_own_sessions: bool) -> None:
        self.gate = gate
        self._keeps_own_sessions = keeps_own_sessions
        self._redactor = gate.values.redactor
        self._last_resource: tuple[Resource | None, Resource] = None, Resource.get_empty()

    def resource(self, given: Resource) -> Resource:
        """The resource without its secrets, or the same object if it has none."""
        known, clean = self._last_resource
        if known is not given:
            before = as_plain_data(given.attributes)
            after = {
                key: self._scrubbed(key, value, functions=False) for key, value in before.items()
            }
            clean = given if after == before else Resource(after, given.schema_url)
            self._last_resource = given, clean
        return clean

    def span(
        self,
        span: ReadableSpan,
        holder: Holder,
        *,
        passed: Collection[str] = (),
        own_errors_are_clean: bool = False,
    ) -> dict[str, Any]:
        """The span's fields as they may leave. The attributes in `passed` stay as they are."""
        given, trace_id = attributes_of(span), ids_of(span)[0]
        others = own = self._treatment(holder, trace_id, (span, *span.events))
        if holder.is_ours:
            own = self._own_treatment(holder, _has_failed(given), own_errors_are_clean)
        added = listed(given, n.RUNSPAN_ADDED)
        attributes = self._attributes(given, own, passed={*passed, *added})
        if added:
            attributes = self._attributes(attributes, others, passed=attributes.keys() - added)
        return {
            "name": self._redactor.by_rules(span.name),
            "attributes": attributes,
            "events": [self._event(e, own if _is_own(e, span) else others) for e in span.events],
            "links": [
                Link(link.context, self._attributes(attributes_of(link), others))
                for link in span.links
            ],
            "status": self._status(span.status, own if _has_failed(given) else others),
        }

    def additions(self, span: ReadableSpan, given: Attributes) -> dict[str, Any]:
        """The changed fields of one of runspan's spans, where other code has written to it."""
        added, events = listed(given, n.RUNSPAN_ADDED), span.events
        has_other_events = events and not all(_is_own(event, span) for event in events)
        has_other_status = span.status.description and not _has_failed(given)
        if not (added or has_other_events or has_other_status):
            return {}
        is_tool = given.get(n.RUNSPAN_SCOPE) == kinds.TOOL.name
        holder = Holder(is_gen_ai=True, is_tool=is_tool, is_ours=True)
        others = self._treatment(holder, ids_of(span)[0], events)
        return {
            "attributes": self._attributes(given, others, passed=given.keys() - added),
            "events": [e if _is_own(e, span) else self._event(e, others) for e in events],
            "status": self._status(span.status, others) if has_other_status else span.status,
        }

    def record(
        self, record: Any, *, is_ours: bool, own_errors_are_clean: bool
    ) -> tuple[Any, dict[str, Any]]:
        """A log record's body and attributes. The body of a GenAI event is a message."""
        given = attributes_of(record)
        event = str(getattr(record, "event_name", None) or given.get("event.name", ""))
        is_tool = event == TOOL_EVENT or event.startswith("gen_ai.execute_tool.")
        is_gen_ai = has_gen_ai_names((event, *given))
        holder = Holder(is_gen_ai=is_gen_ai, is_tool=is_tool, is_ours=is_ours)
        if is_ours:
            treatment = self._own_treatment(holder, is_tool, own_errors_are_clean)
            return record.body, self._attributes(given, treatment)
        treatment = self._treatment(holder, record.trace_id, [record])
        if not treatment.shows_errors:
            hidden = {*treatment.hidden_errors, *error_texts.being_handled()}
            treatment = msgspec.structs.replace(treatment, hidden_errors=hidden)
        attributes, body = (
            self._attributes(given, treatment, event=event),
            as_plain_data(record.body),
        )
        if not is_gen_ai or body in (None, event):
            return self._plain("body", body, treatment), attributes
        holds = classify("body", {"body": body}, holder, event)
        content = self._content("body", body, "opaque" if holds == "plain" else holds, treatment)
        return content and content.value, attributes

    def _treatment(self, holder: Holder, trace_id: int | None, parts: Any) -> _Treatment:
        """How to treat what other code wrote. `parts` may hold an exception's text."""
        gate = self.gate
        is_allowed = gate.allows_both or (holder.is_tool and gate.tools.failures)
        shows_errors = is_allowed and trace_id not in traces_with_hidden_values
        return _Treatment(
            holder=holder,
            shows_errors=shows_errors,
            shows_tool_values=gate.tools.enabled,
            hidden_errors=() if shows_errors else error_texts.stated_on(parts),
        )

    def _own_treatment(self, holder: Holder, has_failed: bool, is_clean: bool) -> _Treatment:
        """How to treat what runspan wrote under another policy."""
        gate, is_failed_tool = self.gate, holder.is_tool and has_failed
        is_allowed_anyway = gate.tools.failures if holder.is_tool else gate.content and is_clean
        return _Treatment(
            holder=holder,
            shows_errors=gate.allows_both or is_allowed_anyway,
            shows_tool_values=gate.tools.failures if is_failed_tool else gate.tools.enabled,
        )

    def _event(self, event: Event, treatment: _Treatment) -> Event:
        attributes = self._attributes(attributes_of(event), treatment, event=event.name)
        name = self._redactor.by_rules(event.name)
        if not treatment.shows_errors:
            name = error_texts.without(name, treatment.hidden_errors)
        return Event(name, attributes, event.timestamp)

    def _status(self, status: Status, treatment: _Treatment) -> Status:
        """The status with its description, or with only the exception's class from that."""
        if not (description := status.description):
            return status
        content = self._content("error", description, "error", treatment)
        text = content.text if content else None
        return Status(status.status_code, text or error_texts.type_in(description))

    def _attributes(
        self,
        given: Attributes,
        treatment: _Treatment,
        *,
        event: str = "",
        passed: Collection[str] = (),
    ) -> dict[str, Any]:
        """The attributes as they may leave. Those in `passed` stay as they are."""
        kept: dict[str, Any] = {}
        for key, value in given.items():
            if key in passed:
                kept[key] = value
            elif key in _IDENTITIES and isinstance(value, str):
                kept[key] = self.gate.identity(value)
            elif key == n.ERROR_TYPE:
                kept[key] = error_code(self._scrubbed(key, value, functions=False))
            elif (holds := classify(key, given, treatment.holder, event)) == "plain":
                kept[key] = self._plain(key, value, treatment)
            elif holds == "session":
                kept[key] = self._session(key, value, given)
            elif (
                content := self._content(key, as_plain_data(value), holds, treatment)
            ) is not None:
                kept |= _stated(key, content, as_text=isinstance(value, str))
        return kept

    def _session(self, key: str, value: Any, attributes: Attributes) -> Any:
        """A session's id, hashed unless the policy or runspan's own recording settled it."""
        is_from_runspan = foreign.is_ours(attributes) or n.RUNSPAN_LIFTED in attributes
        if is_from_runspan and (self._keeps_own_sessions or HASH.fullmatch(str(value))):
            return value
        if self.gate.policy.conversation_id == "hashed":
            return hash_session(str(value))
        return self._scrubbed(key, value, functions=True)

    def _plain(self, key: str, value: Any, treatment: _Treatment) -> Any:
        """A value that is no content, without its secrets and its copies of a hidden error."""
        is_vocabulary = foreign.is_vocabulary(key)
        if not (treatment.shows_errors or is_vocabulary):
            value = error_texts.without(as_plain_data(value), treatment.hidden_errors)
        return self._scrubbed(key, value, functions=not is_vocabulary)

    def _scrubbed(self, key: str, value: Any, *, functions: bool) -> Any:
        """Redacts a value, also by its name: `db.password` by its last word."""
        value, hides = as_plain_data(value), self._redactor.hides
        if hides(key.rpartition(".")[2], value) or (isinstance(value, str) and hides(key, value)):
            return REDACTED
        try:
            return self._redactor.data(value, functions=functions)
        except Exception as error:
            self.gate.values.withheld(error)
            return REDACTED

    def _content(self, key: str, value: Any, holds: Holds, treatment: _Treatment) -> Content | None:
        """What may leave of a value that is content, or None if its switch is off."""
        gate = self.gate
        if holds == "tool":
            return gate.tools.admit(value, None) if treatment.shows_tool_values else None
        if holds == "error" and not treatment.shows_errors:
            return Content(withheld="tool_content" if gate.content else "content")
        if holds != "error" and not gate.content:
            return None
        if holds == "value":
            return gate.admit(value, "value")
        if holds in ("messages", "system"):
            parsed = as_data(value)
            if isinstance(parsed, list):
                field = "system" if holds == "system" else "output" if "output" in key else "input"
                return gate.admit(parsed, field, kinds.CHAT)
        if holds in ("opaque", "messages") and not gate.tools.enabled:
            return Content(withheld="tool_content")
        return gate.values.redact(gate.values.copy(value, "another library's attribute"))


def _has_failed(attributes: Attributes) -> bool:
    return attributes.get(n.RUNSPAN_OUTCOME) == "failed"


def _is_own(event: Event, span: ReadableSpan) -> bool:
    """Whether runspan wrote the event. It records an exception only as the span ends."""
    if event.name == "exception":
        is_at_the_end = event.timestamp == span.end_time
        return is_at_the_end and "exception.escaped" not in attributes_of(event)
    return event.name.startswith(("runspan.", SCORE_EVENT))


def _stated(key: str, content: Content, *, as_text: bool) -> dict[str, Any]:
    """The attribute with what may leave of its value, or with the reason that nothing may."""
    if content.withheld:
        return {f"{key}.withheld": content.withheld}
    if content.text is None:
        return {f"{key}.omitted_chars": content.omitted_chars or 0}
    omitted = {f"{key}.omitted_items": content.omitted_messages} if content.omitted_messages else {}
    return {key: content.text if as_text else content.value, **omitted}
