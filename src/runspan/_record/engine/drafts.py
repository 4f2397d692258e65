"""Writes the draft of a scope's result. Each value passes the gate as it is recorded."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from runspan._core.events import Content, Result
from runspan._core.events.kinds import KINDS
from runspan._core.events.result import Outcome
from runspan._core.faults import Reporter, class_name, guarded
from runspan._core.privacy.history import History
from runspan._record.engine import errors, outcomes, tool_calls
from runspan._record.engine.nodes import UNSET, Node
from runspan._record.engine.outcomes import ControlFlow
from runspan._record.mapping.spans import NOTHING_TO_ADD

CONTENT_FIELDS = ("input", "output", "system", "tools")

_OF_SOME_KINDS = {field for kind in KINDS.values() for field in kind.own_results}
_FIELDS = {
    kind: frozenset(Result.__struct_fields__).difference(_OF_SOME_KINDS).union(kind.own_results)
    for kind in KINDS.values()
}
_ERROR_TEXTS = ("error_message", "stacktrace")
_NO_FAILURE = dict.fromkeys(("reason", "error_type", *_ERROR_TEXTS))


def has(node: Node, field: str) -> bool:
    """Whether the scope was given a value for `field`, at its start or since."""
    if node.kind.tool_call and field in ("input", "output"):
        return (node.draft.arguments if field == "input" else node.draft.returned) is not UNSET
    if field == "outcome":
        return node.draft.outcome is not None
    for holder in (node.draft.result, node.started, node.started.payload):
        if getattr(holder, field, None) is not None:
            return True
    return False


def conclude(node: Node, outcome: Outcome) -> None:
    """Sets the outcome that the scope will end with."""
    node.draft.outcome = outcome


class Drafts:
    """Records values on open scopes, and turns each draft into a final result."""

    def __init__(self, report: Reporter, control_flow: ControlFlow) -> None:
        self.report = report
        self._control_flow = control_flow

    def record(self, node: Node, fields: Mapping[str, Any]) -> None:
        """Writes `fields` to the scope's draft. A value that is wrong is reported and left out."""
        draft = node.draft
        if node.ended:
            if draft.outcome != "abandoned" and node.integration is None:
                self.report("record() came after the %s scope ended; it is ignored", node.kind.name)
            return
        if "error" in fields:  # first, so that an outcome given with it wins
            self.error(node, fields["error"])
        changes, is_tool = {}, node.kind.tool_call
        for field, value in fields.items():
            try:
                if is_tool and field in tool_calls.VALUES:
                    if node.live:
                        tool_calls.hold(node, field, value)
                elif value is None or field == "error" or field in draft.from_reply:
                    continue
                elif (admitted := self._admitted(node, field, value)) is not None:
                    changes[field] = admitted
            except Exception as error:
                self.report.crashed("recording a value", error)
        if changes:
            draft.result = replace(draft.result, **changes)

    def _admitted(self, node: Node, field: str, value: Any) -> Any:
        """The value as it goes into the draft's result, or None if it does not."""
        gate, kind = node.gate, node.kind
        if field not in _FIELDS[kind]:
            unknown = gate.metadata.name(field)
            self.report("a %s scope has no field %r; it is left out", kind.name, unknown)
            return None
        if field in CONTENT_FIELDS:
            return self.content(node, field, value)
        if field in _ERROR_TEXTS:
            return value if errors.may_leave(node) else None
        if field == "attributes":
            given = node.live and gate.metadata.attributes(value, node.draft.result.attributes)
            return given or None
        if (value := gate.metadata.field(Result, field, value)) is None:
            return None
        if field == "outcome":
            if value not in kind.outcomes:
                self.report("a %s scope cannot end as %s; it ends as cancelled", kind.name, value)
            node.draft.outcome = value
            return None
        if field == "model":
            node.place = replace(node.place, name=value)
        elif field == "call_id":
            node.run.remember(value, node.place.span_id)
        return (value,) if field == "finish_reason" and type(value) is str else value

    def opening(self, node: Node, options: Mapping[str, Any]) -> dict[str, Any] | None:
        """The content for `Started`. A tool's arguments wait for its end."""
        try:
            if node.kind.tool_call:
                tool_calls.hold(node, "input", options.get("input"))
            elif node.gate.content or "tools" in options:
                given = (field for field in ("input", "system", "tools") if field in options)
                return {field: self.content(node, field, options[field]) for field in given}
        except Exception as error:
            self.report.crashed("recording a scope's input", error)
        return None

    def content(self, node: Node, field: str, value: Any) -> Content | None:
        """What may leave of a scope's input, output, instructions or tool definitions."""
        if not node.live or value is None:
            return None
        if field == "tools":
            node.run.offered_tools = value
        if not node.gate.content:
            return None
        history = None
        if field == "input" and node.kind.generates:
            history = node.agent.history = node.agent.history or History(_owner_of(node))
        return node.gate.admit(value, field, node.kind, node.run.call_rules, history)

    @guarded("recording an error")
    def error(self, node: Node, error: Any, *, escaping: bool = False) -> None:
        """Records an exception, a message, True or False as the scope's error.

        An exception that is `escaping` the scope does not undo an outcome that was already
        recorded.
        """
        if error is None:
            return
        draft, raised = node.draft, issubclass(type(error), BaseException)
        if escaping and node.integration is not None:
            expected = outcomes.classify(error, node.integration.control_flow)
            if expected != "failed":
                draft.outcome = expected
                return
        outcome = outcomes.classify(error, self._control_flow) if raised else "failed"
        if not escaping:
            draft.result = replace(draft.result, **_NO_FAILURE)
            draft.outcome = outcome if raised or error else "done"
        elif draft.outcome in (None, "done"):
            draft.outcome = outcome
        if outcome != "failed" or draft.outcome != "failed":
            return
        if raised and draft.result.error_type is None:
            self._exception(node, error)
        elif not raised and error is not True and errors.may_leave(node):
            draft.result = replace(draft.result, error_message=error)

    def _exception(self, node: Node, error: BaseException) -> None:
        """Records an exception's class, and its text and traceback if they may leave."""
        draft = node.draft
        draft.result = replace(
            draft.result,
            error_type=node.gate.metadata.name(class_name(error)),
            reason=draft.result.reason or ("deadline" if outcomes.is_deadline(error) else None),
        )
        errors.note_exception(node, error)
        if node.gate.content and node.live:
            stacktrace = "".join(traceback.format_exception(error))
            draft.result = replace(draft.result, stacktrace=stacktrace)
        if errors.may_leave(node):
            draft.result = replace(draft.result, error_message=str(error))
            errors.remember(node, error)

    def finished(self, node: Node) -> Result:
        """The final result, with its outcome, and what may leave of tool values and errors."""
        draft = node.draft
        result = draft.result
        if draft.outcome is not None or result is not NOTHING_TO_ADD:
            result = _with_outcome(node, result)
            if result.cached:  # Its usage repeats what its first call billed.
                result = replace(result, usage=None)
        outcome = draft.outcome = result.outcome
        if not node.live or not (node.kind.tool_call or outcome == "failed"):
            return result
        tools = node.gate.tools
        if outcome == "done" and not (tools.keeps_values or tools.strict):
            return tool_calls.with_outlines(draft, result)
        return self._redacted(node, result) or replace(result, **dict.fromkeys(_ERROR_TEXTS))

    @guarded("redacting a scope's content")
    def _redacted(self, node: Node, result: Result) -> Result:
        """The result with a tool's values and an error's texts redacted."""
        if node.kind.tool_call:
            result = tool_calls.with_values(node, result)
        if result.outcome != "failed":
            return result
        texts = {f: text for f in _ERROR_TEXTS if (text := getattr(result, f)) is not None}
        return replace(result, **{f: errors.admitted(node, text) for f, text in texts.items()})


def _owner_of(chat: Node) -> tuple[str | None, ...] | None:
    """Whose conversation a chat with no scope above it belongs to, as a bare client's does."""
    who = chat.place.identity
    return (who.session_hash, who.principal, who.tenant) if chat.place.root else None


def _with_outcome(node: Node, result: Result) -> Result:
    """The result with its final outcome.

    A failure has a reason and a type, and any other outcome has neither.
    """
    failing = result.reason is not None or result.error_type is not None
    outcome = node.draft.outcome or ("failed" if failing else "done")
    if outcome == "failed":
        reason = result.reason or "error"
        error_type = result.error_type or ("_OTHER" if reason == "error" else reason)
        return replace(result, outcome=outcome, reason=reason, error_type=error_type)
    has_error_text = result.error_message is not None or result.stacktrace is not None
    if outcome == "done" and not (failing or has_error_text):
        return result
    fitting = outcome if outcome in node.kind.outcomes else "cancelled"
    return replace(result, outcome=fitting, **_NO_FAILURE)
