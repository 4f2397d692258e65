"""Decides which tool calls an error's text may quote, so that the gate can take them out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from runspan._core.events import Content
from runspan._core.privacy.quotes import (
    RecentSet,
    ToolCall,
    ToolCalls,
    chain_of,
    traces_with_hidden_values,
)
from runspan._core.privacy.tools import NO_RULE
from runspan._core.redaction.redactor import REDACTED
from runspan._core.texts import as_text
from runspan._record.engine.nodes import Node

_WITHHELD = Content(withheld="tool_content")
# The marks of exceptions that may quote a tool's hidden values, alone and paired with their runs.
_of_tools = RecentSet(8192)


def may_leave(node: Node) -> bool:
    """Whether the switches let any text of this scope's error out."""
    return node.live and (node.gate.content or (node.kind.tool_call and node.gate.tools.failures))


def call_of(node: Node) -> ToolCall:
    """The record of a tool scope's values."""
    if node.draft.call is None:
        node.draft.call = calls_in(node).begin()
    return node.draft.call


def calls_in(node: Node) -> ToolCalls:
    """The tool calls of the scope's run."""
    calls = node.run.tool_calls = node.run.tool_calls or ToolCalls()
    return calls


def _tool_at_fault(node: Node) -> Node | None:
    """The tool that this scope works for. An agent or a model call inside one has none."""
    for above in (node, *node.upwards()):
        if above.kind.tool_call:
            return above
        if above.kind.content == "messages" or above.kind.model_call:
            break
    return None


def remember(node: Node, error: Any) -> None:
    """Stores a tool's error as tool content, so that later errors cannot quote it."""
    if node.kind.tool_call:
        calls_in(node).fail(call_of(node), _texts(error))


def note_exception(node: Node, error: BaseException) -> None:
    """Notes a tool's exception, or finds that this one comes from a tool of another run."""
    tools, run = node.gate.tools, (node.run.id, node.run.clock_offset)
    marks = [_mark_of(each) for each in chain_of(error)]
    if not node.kind.tool_call:
        is_foreign = (mark in _of_tools and (mark, run) not in _of_tools for mark in marks)
        if any(is_foreign):
            calls_in(node).add_unknown()
        return
    rule = node.draft.rule or tools.rules.get(node.place.name, NO_RULE)
    if not tools.enabled or rule is not NO_RULE:
        for mark in marks:
            _of_tools.add(mark)
            _of_tools.add((mark, run))


def _mark_of(error: BaseException) -> int:
    """A number that identifies an exception, without keeping it alive or running its code.

    Built-in exceptions take no weak reference. So a later one with the same address, type and text
    gets the same number, which can only withhold a text and never let one out.
    """
    return hash((id(error), id(type(error)), *(each for each in error.args if type(each) is str)))


def note_foreign_tool(node: Node) -> None:
    """Notes that another tracer's tool ran in the scope's run, whose errors may quote it."""
    if node.gate.content and not node.gate.tools.enabled:
        calls_in(node).add_unknown()


def note_hidden_values(node: Node) -> None:
    """Keeps other libraries' errors in this trace from leaving with values that runspan hides."""
    traces_with_hidden_values.add(int(node.run.trace_id, 16))


def admitted(node: Node, text: Any) -> Content:
    """What may leave of an error's text, which may quote the values of the run's tool calls."""
    gate, tool = node.gate, _tool_at_fault(node)
    if tool is not None and not gate.tools.shows(failed=True):
        return _WITHHELD
    inside = None if tool is None else call_of(tool)
    if inside is not None and inside.rule.withheld:
        return Content(withheld=inside.rule.withheld)
    calls = node.run.tool_calls.quotable(inside) if node.run.tool_calls else []
    content = _WITHHELD if calls is None else gate.admit_error(text, calls, inside)
    if calls != [] and (content.text is None or REDACTED in content.text):
        note_hidden_values(node)
    return content


def _texts(error: Any) -> Iterator[str]:
    """The messages of an error, and of each that led to it."""
    if not issubclass(type(error), BaseException):
        value = error.value if type(error) is Content else error
        if isinstance(value, str | dict | list):
            yield as_text(value)
        return
    for each in chain_of(error):
        yield from (str(each), *getattr(each, "__notes__", ()))
