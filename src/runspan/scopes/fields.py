"""Takes what is recorded on a scope through the gate, at the moment that it is recorded."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from typing import Any

from runspan.events import Result
from runspan.faults import class_name, guarded
from runspan.otel.content import FIELDS as CONTENT_FIELDS
from runspan.privacy.gate import Gate
from runspan.privacy.history import History
from runspan.privacy.plain import field_types
from runspan.privacy.tools import NO_RULE, Rule
from runspan.runs import CALLS_PER_RUN, Node
from runspan.scopes import outcomes
from runspan.scopes.outcomes import ControlFlow

_MODEL_CALLS = ("chat", "embeddings")
_ONLY_FOR = {
    "satisfied": ("attempt",),
    "completed": ("dispatch",),
    "cache_hit": ("task",),
    "call_id": ("tool",),
    "executed_arguments": ("tool",),
    "system": ("workflow", "dispatch", "chat"),
    "tools": ("workflow", "dispatch", "chat"),
    "time_to_first_chunk": ("chat",),
    "dimensions": ("embeddings",),
    **dict.fromkeys(("model", "provider", "response_id", "response_model"), _MODEL_CALLS),
}
_TOOL_VALUES = ("input", "output", "executed_arguments")
_ERROR_TEXTS = ("error_message", "stacktrace")
_FAILED = Rule(withheld="failed")


class Fields:
    def __init__(self, gate: Gate, control_flow: ControlFlow) -> None:
        self.report = gate.values.report
        self.control_flow = control_flow
        self._gate = gate

    def record(self, node: Node, fields: Mapping[str, Any]) -> None:
        if node.ended:
            if node.recorded.get("outcome") != "abandoned":
                self.report("record() came after the %s scope ended; it is ignored", node.kind)
            return
        if "error" in fields:  # first, so that an outcome given with it wins
            self.error(node, fields["error"])
        for field, value in fields.items():
            if field != "error" and (node.live or field not in _TOOL_VALUES):
                self._record(node, field, value)

    @guarded("recording a value")
    def _record(self, node: Node, field: str, value: Any) -> None:
        gate, recorded, kind = self._gate, node.recorded, node.kind
        if kind == "tool" and field in _TOOL_VALUES:
            if value is not None or field == "output":
                recorded[field] = gate.tools.hold(value, node.name, keys=field != "output")
        elif value is None:
            return
        elif field not in field_types(Result) or kind not in _ONLY_FOR.get(field, (kind,)):
            self.report("a %s scope has no field %r; it is left out", kind, gate.plain.name(field))
        elif field in CONTENT_FIELDS:
            if content := self._content(node, field, value):
                recorded[field] = content
        elif field in _ERROR_TEXTS:
            if gate.content and node.live:
                recorded[field] = value
        elif field == "attributes":
            if node.live and (given := gate.plain.attributes(value, recorded.get(field))):
                recorded[field] = given
        elif (value := gate.plain.field(Result, field, value)) is not None:
            recorded[field] = (value,) if field == "finish_reason" and type(value) is str else value
            if field == "model":
                node.name = value
            elif field == "call_id":
                node.run.remember(value, node.span_id)
            elif field == "outcome" and not outcomes.fits(value, kind):
                self.report("a %s scope cannot end as %s; it ends as cancelled", kind, value)

    @guarded("recording a scope's input")
    def opening(self, node: Node, options: Mapping[str, Any]) -> None:
        if node.kind == "tool":
            if (arguments := options.get("input")) is not None:
                node.recorded["input"] = self._gate.tools.hold(arguments, node.name)
        elif self._gate.content or "tools" in options:
            found = {f: self._content(node, f, options[f]) for f in CONTENT_FIELDS if f in options}
            node.opening = found

    def _content(self, node: Node, field: str, value: Any) -> Any:
        if not node.live or value is None:
            return None
        history = None
        if field == "tools":
            node.run.offered_tools = value
        if field != "output" and node.kind == "chat" and self._gate.content:
            tally = (node.agent or node.top()).tally
            history = tally.history = tally.history or History()
        return self._gate.admit(value, field, node.kind, node.run.calls, history)

    @guarded("recording an error")
    def error(self, node: Node, error: Any, escaping: bool = False) -> None:
        """An exception that is `escaping` the scope does not undo an outcome already recorded."""
        recorded = node.recorded
        if error is None:
            return
        raised = isinstance(error, BaseException)
        outcome = outcomes.classify(error, self.control_flow) if raised else "failed"
        if not escaping:
            outcomes.forget_failure(recorded)
            recorded["outcome"] = outcome if raised or error else "done"
        elif recorded.get("outcome", "done") == "done":
            recorded["outcome"] = outcome
        if outcome != "failed" or recorded["outcome"] != "failed":
            return
        if raised and "error_type" not in recorded:
            recorded["error_type"] = self._gate.plain.name(class_name(error))
            if outcomes.is_deadline(error):
                recorded.setdefault("reason", "deadline")
        elif raised or error is True:
            return
        if self._gate.content and node.live:
            if raised:
                recorded["stacktrace"] = "".join(traceback.format_exception(error))
            recorded["error_message"] = str(error) if raised else error

    @guarded("sealing a scope's content")
    def seal(self, node: Node) -> None:
        """Decides what leaves of the values that had to wait for the outcome."""
        recorded = node.recorded
        errors = {f: recorded.pop(f) for f in _ERROR_TEXTS if f in recorded}
        rule = self._seal_tool(node) if node.kind == "tool" else NO_RULE
        for field, text in errors.items():
            recorded[field] = self._gate.admit_error(text, rule)

    def _seal_tool(self, node: Node) -> Rule:
        tools, recorded = self._gate.tools, node.recorded
        held = {field: recorded.pop(field) for field in _TOOL_VALUES if field in recorded}
        rule = declared = tools.rules.get(node.name, NO_RULE)
        if "executed_arguments" in held:
            held["input"], rule = tools.rewritten(
                held.get("input", {}), held["executed_arguments"], rule
            )
        succeeded = recorded["outcome"] == "done"
        if "input" in held:
            arguments = held["input"]
            recorded["input"] = (
                tools.arguments(arguments, rule) if succeeded else tools.outline(arguments)
            )
        if "output" in held and succeeded:
            recorded["output"] = tools.result(held["output"], rule)
        # The next chat repeats this call in its messages, and must not show what the span hides.
        call_id = recorded.get("call_id") or getattr(node.payload, "call_id", None)
        if tools.enabled and call_id and recorded["outcome"] != "paused":
            calls = node.run.calls
            if succeeded and rule is declared:
                calls.pop(call_id, None)
            else:
                calls[call_id] = rule if succeeded else _FAILED
                if len(calls) > CALLS_PER_RUN:
                    del calls[next(iter(calls))]
        return rule
