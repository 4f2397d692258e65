"""Applies a privacy policy to the GenAI spans of other libraries, by the names that they use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from runspan.events import Content, kinds
from runspan.faults import Reporter, guarded
from runspan.otel import foreign
from runspan.otel import names as n
from runspan.otel.foreign import Holds
from runspan.privacy.copying import parse_json
from runspan.privacy.gate import Gate, hash_session
from runspan.privacy.policy import Privacy
from runspan.privacy.redaction import REDACTED
from runspan.traces import spans
from runspan.traces.spans import Attributes, attributes_of, thawed

_PLAIN_IN_EVENTS = frozenset({"role", "id", "index", "finish_reason", "name"})
_NAMED = (*foreign.NAMESPACES, "runspan.", "event.", "server.", "error.type")
_OF_A_MESSAGE = re.compile(r"(.*\.\d+\.(?:message\.)?)content")
_TOOL_MARKS = re.compile(
    r"(?i)tool_?(call|use|result|return)|tool-(call|return)|function_?(call|response)"
    r"|(role|type)\W{1,8}(tool|function)\b|ToolMessage"
)


def is_gen_ai(span: ReadableSpan) -> bool:
    attributes = attributes_of(span)
    names = (*(attributes.keys() - _lifted(attributes)), *(event.name for event in span.events))
    return any(name.startswith(foreign.NAMESPACES) for name in names)


def _lifted(attributes: Attributes) -> Sequence[str]:
    """The keys that a run beneath has put here, which have passed its gate."""
    listed = attributes.get(n.RUNSPAN_LIFTED)
    return listed if isinstance(listed, tuple | list) else ()


class ForeignGate:
    """It leaves runspan's own spans and those of no GenAI library alone, unless `from_a_file`."""

    def __init__(self, privacy: Privacy, report: Reporter, *, from_a_file: bool = False) -> None:
        self._from_a_file = from_a_file
        self.report = report
        self._gate = Gate(privacy, report)

    @guarded("applying the privacy policy to a span")
    def admit(self, span: ReadableSpan) -> ReadableSpan:
        if not self._from_a_file and (spans.is_ours(span) or not is_gen_ai(span)):
            return span
        tool = foreign.kind_of(attributes_of(span)) is kinds.TOOL
        events = [
            Event(event.name, self._attributes(event, tool, event.name), event.timestamp)
            for event in span.events
        ]
        said = self._gate.admit(span.status.description, "error")
        return spans.changed(
            span,
            name=self._gate.values.redactor.by_rules(span.name),
            attributes=self._attributes(span, tool),
            events=events,
            links=[Link(link.context, self._attributes(link, tool)) for link in span.links],
            status=Status(span.status.status_code, said.text if said else None),
        )

    def _attributes(self, holder: Any, tool: bool, event: str = "") -> dict[str, Any]:
        given, kept = attributes_of(holder), dict[str, Any]()
        lifted = () if self._from_a_file else _lifted(given)
        is_ours = foreign.is_ours(given) or n.RUNSPAN_LIFTED in given
        for key, value in given.items():
            kind = _kind_in(given, key, tool, event)
            if key in lifted or (kind == "session" and is_ours):
                kept[key] = value
            elif kind in ("plain", "session"):
                kept[key] = self._plain(key, value, kind)
            elif (content := self._content(key, thawed(value), kind)) is None:
                continue
            elif content.text is not None:
                kept[key] = content.text if isinstance(value, str) else content.value
                if content.omitted_messages:
                    kept[f"{key}.omitted_items"] = content.omitted_messages
            elif content.withheld:
                kept[f"{key}.withheld"] = content.withheld
            else:
                kept[f"{key}.omitted_chars"] = content.omitted_chars or 0
        return kept

    def _plain(self, key: str, value: Any, kind: Holds) -> Any:
        redactor = self._gate.values.redactor
        if kind == "session" and self._gate.privacy.conversation_id == "hashed":
            return hash_session(str(value))
        if redactor.hides(key.rpartition(".")[2], thawed(value)):
            return REDACTED
        return redactor.data(thawed(value), functions=False)

    def _content(self, key: str, value: Any, kind: Holds) -> Content | None:
        gate = self._gate
        if kind == "tool":
            return gate.admit_tool_text(value, None)
        if not gate.content:
            return None
        parsed = parse_json(value) if isinstance(value, str) else value
        if kind != "content" and kind != "opaque" and isinstance(parsed, list):
            field = "system" if kind == "system" else "output" if "output" in key else "input"
            return gate.admit(parsed, field, kinds.CHAT)
        if kind != "content" and not gate.tools.enabled and _TOOL_MARKS.search(str(value)):
            return Content(withheld="tool_content")
        return gate.values.seal(gate.values.copy(value, "another library's attribute"))


def _kind_in(attributes: Attributes, key: str, tool: bool, event: str) -> Holds:
    kind = foreign.what_it_holds(key)
    if kind == "plain" and event.startswith("gen_ai.") and not key.startswith(_NAMED):
        kind = "plain" if key.rpartition(".")[2] in _PLAIN_IN_EVENTS else "opaque"
    if kind in ("opaque", "messages") and (tool or event == "gen_ai.tool.message"):
        return "tool" if key != "metadata" else kind
    if kind == "content" and (message := _OF_A_MESSAGE.match(key)):
        return "tool" if attributes.get(f"{message[1]}role") in ("tool", "function") else "opaque"
    return kind
