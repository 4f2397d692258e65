"""What is special to tool calls: their values wait until the outcome decides what may leave."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from runspan._core.events import Content, Result, Tool
from runspan._core.privacy.tools import NO_RULE, Redact, Rule, type_only
from runspan._core.texts import parse_json
from runspan._record.engine import errors
from runspan._record.engine.nodes import UNSET, Draft, Node
from runspan._record.engine.runs import CALLS_PER_RUN

VALUES = ("input", "output", "executed_arguments")

_FAILED_CALL = Rule(withheld="failed")


def call_id_of(node: Node) -> str | None:
    return node.draft.result.call_id or getattr(node.started.payload, "call_id", None)


def begin(node: Node, tool: Tool, redact: Redact | Rule | None) -> None:
    """Counts a tool call and settles its redaction rule.

    The application's own call gets a rule of its own. A framework's call goes by its tool's name.
    """
    node.agent.tool_calls += 1
    tools = node.gate.tools
    rule = tools.rules.get(tool.name)
    if rule is not NO_RULE or redact is not None or tool.code_runner:
        rule = tools.declare(tool.name, redact, bool(tool.code_runner))
    if redact is not None or node.place.source == "scope":
        node.draft.rule = rule


def hold(node: Node, field: str, value: Any) -> None:
    """Keeps a copy of one of the `VALUES` or, if it can never leave, its outline."""
    gate, name, draft = node.gate, node.place.name, node.draft
    tools = gate.tools
    if field == "output":
        draft.returned = tools.hold(value, name, keys=False)
    elif value is None:
        return
    elif field == "input":
        draft.arguments = tools.hold(value, name)
    else:
        draft.executed_arguments = tools.hold(value, name)
    if gate.content or tools.failures:  # An error's text may leave, and may quote the value.
        call, calls = errors.call_of(node), errors.calls_in(node)
        call.rule = draft.rule or tools.rules.get(name, NO_RULE)
        if call.rule is not NO_RULE:
            errors.note_hidden_values(node)
        if field != "executed_arguments":
            copy = draft.arguments if field == "input" else draft.returned
            kept = value if type(copy) is Content else copy
            calls.keep(call, "arguments" if field == "input" else "result", kept)


def with_outlines(draft: Draft, result: Result) -> Result:
    """The result with only the types and key names of the tool's values."""
    given, returned = draft.arguments or None, draft.returned or None
    return replace(result, input=given, output=returned) if given or returned else result


def with_values(node: Node, result: Result) -> Result:
    """The result with what the switches and the outcome allow of the tool's values."""
    tools, draft, outcome = node.gate.tools, node.draft, result.outcome
    named = tools.rules.get(node.place.name, NO_RULE)
    rule, arguments = draft.rule or named, draft.arguments
    if draft.executed_arguments is not UNSET:
        requested = {} if arguments is UNSET else arguments
        arguments, rule = tools.rewritten(requested, draft.executed_arguments, rule)
    if rule is not NO_RULE and (above := node.parent) and above.place.name == node.place.name:
        above.draft.rule = above.draft.rule or rule  # It is a framework's span of the same call.
    if errors.may_leave(node):
        errors.call_of(node).rule = rule
        if outcome == "failed":
            errors.remember(node, result.error_message)
    shown = {"done": tools.enabled, "failed": tools.failures}.get(
        outcome, tools.enabled and tools.failures
    )
    given = returned = None
    if arguments is not UNSET:
        given = tools.arguments(arguments, rule) if shown else tools.outline(arguments)
    if draft.returned is not UNSET and (shown or outcome == "done"):
        returned = tools.result(draft.returned, rule) if shown else type_only(draft.returned)
        if outcome == "failed" and returned.text is not None:  # It is the text of an error.
            returned = _without_quotes(node, returned)
    # The next chat repeats this call in its messages, and must not show what the span hides.
    if tools.enabled and outcome != "paused" and (call_id := call_id_of(node)):
        rules = node.run.call_rules
        if outcome == "done" and rule is named is NO_RULE:
            rules.pop(call_id, None)
        else:
            rules[call_id] = rule if outcome == "done" else _FAILED_CALL
            if len(rules) > CALLS_PER_RUN:
                del rules[next(iter(rules))]
    if given is None and returned is None:
        return result
    return replace(result, input=given, output=returned)


def _without_quotes(node: Node, returned: Content) -> Content:
    """A failed tool's result, without its quotes of values that may not leave."""
    cleared = errors.admitted(node, returned.text)
    is_as_it_was = returned.type == "string" or parse_json(cleared.text or "") is not None
    return replace(cleared, type=returned.type) if is_as_it_was else cleared
