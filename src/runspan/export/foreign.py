"""Applies a privacy policy to other libraries' spans and log records, by the names that they use.

Anything about models or agents obeys the switches. All else loses its secrets and keeps its text,
but for that of an agent's error, which a web framework's span records again.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Collection, Container, Iterable
from typing import Any, NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from runspan._version import __version__
from runspan.events import Content, kinds
from runspan.export.escaped_errors import EscapedErrors, hides_an_error
from runspan.faults import Reporter, guarded
from runspan.otel import foreign
from runspan.otel import names as n
from runspan.otel.profiles import SCHEMA_URL
from runspan.otel.spans import SCORE_EVENT
from runspan.otel.tracers import Holds
from runspan.privacy.gate import Gate, hash_session
from runspan.privacy.redaction import REDACTED
from runspan.privacy.sharing import SharedPolicy
from runspan.texts import parse_json
from runspan.traces import spans
from runspan.traces.spans import Attributes, attributes_of, thawed
from runspan.wire.replies import error_code
from runspan.wire.shapes import TOOL_ROLES

_PLAIN_IN_EVENTS = frozenset({"role", "id", "index", "finish_reason", "name"})
_NAMED = (*foreign.NAMESPACES, "runspan.", "event.", "server.", "error.type")
_IDENTITIES = (
    "user.id",
    "enduser.id",
    n.RUNSPAN_PRINCIPAL_ID,
    n.RUNSPAN_TENANT_ID,
    n.RUNSPAN_EVAL_BY,
)
_OF_A_MESSAGE = re.compile(r"(.*\.\d+\.(?:message\.)?)content")
_TOOL_MARKS = re.compile(
    r"(?i)tool_?(call|use|result|return)|tool-(call|return)|function_?(call|response)"
    r"|(role|type)\W{1,8}(tool|function)\b|ToolMessage"
)
_WORD = re.compile(r"[\w.:/+-]{0,100}", re.ASCII)
_NAMED_AS_CONTENT = re.compile(
    r"(?i)(input|output|arg(ument)?|param(eter)?|result|response|reply|prompt|completion|query"
    r"|question|answer|message|content|text|value|body|payload|data)s?$"
)
_BARE_CONTENT = re.compile(r"(input|output|response|completion|messages|instruction|prompt\w*)s?")
_OF_THE_HOST = ("runspan.", "server.", "error.type", "exception.type", "thread.", "code.", "otel.")


class _Setting(NamedTuple):
    """What kind of span or record some attributes are on."""

    gen_ai: bool
    tool: bool = False
    claude_code: bool = False
    unknown: Container[str] = ()  # the keys that count as content if they hold free text
    repeats_error: bool = False  # whether its error may be one that was withheld beneath it


_OWN_SPAN, _OWN_TOOL = _Setting(gen_ai=True), _Setting(gen_ai=True, tool=True)


class _EveryKey:
    def __contains__(self, key: object) -> bool:
        return True


def is_gen_ai(span: ReadableSpan) -> bool:
    given = attributes_of(span)
    own_keys = given.keys() - _listed(given, n.RUNSPAN_LIFTED)
    names = (*own_keys, *(event.name for event in span.events))
    return _is_gen_ai(names) or foreign.is_claude_code(given)


def _may_hold_a_prompt(span: ReadableSpan) -> bool:
    """A tracer that no table knows still tends to use these words."""
    keys = (key for holder in (span, *span.events) for key in attributes_of(holder))
    return any(map(_BARE_CONTENT.fullmatch, keys))


def _is_gen_ai(names: Iterable[str]) -> bool:
    return any(name.startswith(foreign.NAMESPACES) for name in names)


def _listed(attributes: Attributes, key: str) -> Collection[str]:
    listed = attributes.get(key)
    return listed if isinstance(listed, tuple | list) else ()


def _is_own_event(event: Event) -> bool:
    """The SDK's `record_exception` always says whether the exception escaped, and we never do."""
    if event.name == "exception":
        return "exception.escaped" not in attributes_of(event)
    return event.name.startswith(("runspan.", SCORE_EVENT))


class ForeignGate:
    """What runspan itself wrote has passed a gate already, unless it comes `from_a_file`."""

    def __init__(
        self, policy: SharedPolicy, report: Reporter, *, from_a_file: bool = False
    ) -> None:
        self.report = report
        self._policy = policy
        self._from_a_file = from_a_file
        self._rules = _Rules(Gate(policy.privacy, report))
        self._errors = EscapedErrors()

    def _current_rules(self) -> _Rules:
        rules, privacy = self._rules, self._policy.privacy
        if rules.privacy is not privacy:
            rules = self._rules = _Rules(Gate(privacy, self.report))
        return rules

    @guarded("applying the privacy policy to a span")
    def admit(self, span: ReadableSpan) -> ReadableSpan:
        rules, given = self._current_rules(), attributes_of(span)
        resource = rules.resource(span.resource)
        is_ours, repeats_error = foreign.is_ours(given), self._errors.reached(span)
        if is_ours and not self._from_a_file:
            changes = rules.additions(span, given)
        else:
            changes = rules.span(
                span, from_a_file=self._from_a_file, repeats_error=repeats_error and not is_ours
            )
        admitted = span
        if changes or resource is not span.resource:
            admitted = spans.changed(span, resource=resource, **changes)
        if hides_an_error(admitted, rules.gate) if is_ours or is_gen_ai(span) else repeats_error:
            self._errors.pass_up(span)
        return admitted

    @guarded("applying the privacy policy to a log record")
    def admit_record(self, item: Any) -> Any:
        """`item` is what the SDK gives a processor. Other processors keep the original."""
        rules, scope = self._current_rules(), item.instrumentation_scope
        item = copy.copy(item)
        record = item.log_record = copy.copy(item.log_record)
        holder = item if hasattr(item, "resource") else record  # It moved in OpenTelemetry 1.39.
        holder.resource = rules.resource(holder.resource)
        if not (scope and (scope.version, scope.schema_url) == (__version__, SCHEMA_URL)):
            record.body, record.attributes = rules.record(record)
        return item


class _Rules:
    """One policy, as it applies to each part of a span or a record."""

    def __init__(self, gate: Gate) -> None:
        self.privacy = gate.privacy
        self.gate = gate
        self._redactor = gate.values.redactor
        self._last_resource: tuple[Resource | None, Resource] = None, Resource.get_empty()

    def resource(self, given: Resource) -> Resource:
        """A detector may have put the process's command line there. The same object if clean."""
        known, clean = self._last_resource
        if known is not given:
            before = thawed(given.attributes)
            after = {
                key: self._scrubbed(key, value, functions=False) for key, value in before.items()
            }
            clean = given if after == before else Resource(after, given.schema_url)
            self._last_resource = given, clean
        return clean

    def span(self, span: ReadableSpan, *, from_a_file: bool, repeats_error: bool) -> dict[str, Any]:
        """The fields of the span as they may leave."""
        given = attributes_of(span)
        passed = () if from_a_file else _listed(given, n.RUNSPAN_LIFTED)
        kind, is_claude_code = foreign.kind_of(given), foreign.is_claude_code(given)
        unknown: Container[str] = ()
        # Nobody who runs an import chose the file's names.
        is_suspect = from_a_file and (kind is not None or _may_hold_a_prompt(span))
        if is_suspect:
            unknown = _listed(given, n.RUNSPAN_ADDED) if foreign.is_ours(given) else _EveryKey()
        elif not foreign.is_ours(given):
            unknown = set(filter(_BARE_CONTENT.fullmatch, given))
        setting = _Setting(
            gen_ai=is_suspect or is_gen_ai(span) or foreign.is_ours(given),
            tool=kind is kinds.TOOL or (is_claude_code and kind is None),
            claude_code=is_claude_code,
            unknown=unknown,
            repeats_error=repeats_error,
        )
        return {
            "name": self._redactor.by_rules(span.name),
            "attributes": self._attributes(given, setting, passed=passed),
            "events": [self._event(event, setting) for event in span.events],
            "links": [
                Link(link.context, self._attributes(attributes_of(link), setting))
                for link in span.links
            ],
            "status": self._status(span.status, setting),
        }

    def additions(self, span: ReadableSpan, given: Attributes) -> dict[str, Any]:
        """The fields of one of runspan's own spans that other code has written to."""
        changes: dict[str, Any] = {}
        setting = _OWN_TOOL if given.get(n.RUNSPAN_SCOPE) == kinds.TOOL.name else _OWN_SPAN
        if added := _listed(given, n.RUNSPAN_ADDED):
            changes["attributes"] = self._attributes(given, setting, passed=given.keys() - added)
        if not all(map(_is_own_event, events := span.events)):
            changes["events"] = [
                event if _is_own_event(event) else self._event(event, setting) for event in events
            ]
        if span.status.description and given.get(n.RUNSPAN_OUTCOME) != "failed":
            changes["status"] = self._status(span.status, setting)
        return changes

    def record(self, record: Any) -> tuple[Any, dict[str, Any]]:
        """A log record's body and attributes. The body of a GenAI event is a message."""
        given = attributes_of(record)
        event = str(getattr(record, "event_name", None) or given.get("event.name", ""))
        setting = _Setting(gen_ai=_is_gen_ai((event, *given)), tool=event == "gen_ai.tool.message")
        attributes = self._attributes(given, setting, event=event)
        if not setting.gen_ai or record.body in (None, event):
            return self._scrubbed("body", record.body, functions=True), attributes
        content = self._content("body", thawed(record.body), "tool" if setting.tool else "opaque")
        return content and content.value, attributes

    def _event(self, event: Event, setting: _Setting) -> Event:
        attributes = self._attributes(attributes_of(event), setting, event=event.name)
        return Event(self._redactor.by_rules(event.name), attributes, event.timestamp)

    def _status(self, status: Status, setting: _Setting) -> Status:
        if not (said := status.description):
            return status
        if setting.repeats_error:
            return Status(status.status_code)
        if not setting.gen_ai:
            return Status(status.status_code, self._redactor.text(said))
        content = self._content("error", said, "tool_error" if setting.tool else "content")
        return Status(status.status_code, content.text if content else None)

    def _attributes(
        self,
        given: Attributes,
        setting: _Setting,
        *,
        event: str = "",
        passed: Collection[str] = (),
    ) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        is_hashed = foreign.is_ours(given) or n.RUNSPAN_LIFTED in given
        for key, value in given.items():
            kind = _kind_in(given, key, setting, event) if setting.gen_ai else "plain"
            if key in passed or (kind == "session" and is_hashed):
                kept[key] = value
            elif setting.repeats_error and _is_error_text(key, value):
                kept[f"{key}.withheld"] = "tool_content" if self.gate.content else "content"
            elif kind == "session" and self.privacy.conversation_id == "hashed":
                kept[key] = hash_session(str(value))
            elif key in _IDENTITIES and isinstance(value, str):
                kept[key] = self.gate.identity(value)
            elif key == n.ERROR_TYPE:
                kept[key] = error_code(self._scrubbed(key, value, functions=False))
            elif kind in ("plain", "session"):
                kept[key] = self._scrubbed(key, value, functions=not foreign.is_vocabulary(key))
            elif (content := self._content(key, thawed(value), kind)) is not None:
                kept |= _stated(key, content, as_text=isinstance(value, str))
        return kept

    def _scrubbed(self, key: str, value: Any, *, functions: bool) -> Any:
        """`db.password` is a secret by its last word, and `stripe.api.key` by its whole name."""
        value, hides = thawed(value), self._redactor.hides
        if hides(key.rpartition(".")[2], value) or (isinstance(value, str) and hides(key, value)):
            return REDACTED
        try:
            return self._redactor.data(value, functions=functions)
        except Exception as error:
            self.gate.values.withheld(error)
            return REDACTED

    def _content(self, key: str, value: Any, kind: Holds) -> Content | None:
        gate = self.gate
        if kind == "tool":
            return gate.admit_tool_text(value, None)
        if kind == "tool_error":
            is_shown = gate.tools.failures or (gate.content and gate.tools.enabled)
            return gate.values.seal(gate.values.copy(value, "an error")) if is_shown else None
        if not gate.content:
            return None
        parsed = parse_json(value) if isinstance(value, str) else value
        if kind != "content" and kind != "opaque" and isinstance(parsed, list):
            field = "system" if kind == "system" else "output" if "output" in key else "input"
            return gate.admit(parsed, field, kinds.CHAT)
        if kind != "content" and not gate.tools.enabled and _TOOL_MARKS.search(str(value)):
            return Content(withheld="tool_content")
        return gate.values.seal(gate.values.copy(value, "another library's attribute"))


def _stated(key: str, content: Content, *, as_text: bool) -> dict[str, Any]:
    """The attribute with what may leave of its value, or with the reason that nothing may."""
    if content.withheld:
        return {f"{key}.withheld": content.withheld}
    if content.text is None:
        return {f"{key}.omitted_chars": content.omitted_chars or 0}
    omitted = {f"{key}.omitted_items": content.omitted_messages} if content.omitted_messages else {}
    return {key: content.text if as_text else content.value, **omitted}


def _is_free_text(key: str, value: Any) -> bool:
    """Whether an attribute that no table names may hold what someone said."""
    if (
        isinstance(value, int | float | None)
        or foreign.is_known(key)
        or key.startswith(_OF_THE_HOST)
    ):
        return False
    if isinstance(value, tuple | list):
        return any(_is_free_text(key, item) for item in value)
    is_word = isinstance(value, str) and _WORD.fullmatch(value)
    return not is_word or bool(_NAMED_AS_CONTENT.search(key))


def _is_error_text(key: str, value: Any) -> bool:
    """Some tracers have `error` as a flag."""
    return foreign.what_it_holds(key) == "error" and not isinstance(value, int)


def _kind_in(attributes: Attributes, key: str, setting: _Setting, event: str) -> Holds:
    kind, tool = foreign.what_it_holds(key, setting.claude_code), setting.tool
    if kind == "plain" and key in setting.unknown and _is_free_text(key, attributes[key]):
        kind = "opaque"
    if _is_error_text(key, attributes[key]):
        return "tool_error" if tool else "content"
    if kind == "error":
        return "plain"
    if kind == "plain" and event.startswith("gen_ai.") and not key.startswith(_NAMED):
        kind = "plain" if key.rpartition(".")[2] in _PLAIN_IN_EVENTS else "opaque"
    if kind in ("opaque", "messages") and (tool or event == "gen_ai.tool.message"):
        return "tool" if key != "metadata" else kind
    if kind == "content" and (message := _OF_A_MESSAGE.match(key)):
        return "tool" if attributes.get(f"{message[1]}role") in TOOL_ROLES else "opaque"
    return kind
