"""Decides which tool calls an error's text may quote, so that the gate can take them out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from runspan.engine.nodes import Node
from runspan.events import Content
from runspan.privacy.echoes import ToolCall, ToolCalls
from runspan.texts import as_text

_LONGEST_CHAIN = 32


def may_leave(node: Node) -> bool:
    """Whether the switches let any text of this scope's error out."""
    return node.live and (node.gate.content or (node.kind.tool_call and node.gate.tools.failures))


def call_of(node: Node) -> ToolCall:
    """The record of a tool scope's values."""
    if node.draft.call is None:
        node.draft.call = _calls(node).begin()
    return node.draft.call


def _calls(node: Node) -> ToolCalls:
    calls = node.run.tool_calls = node.run.tool_calls or ToolCalls()
    return calls


def _tool_at_fault(node: Node) -> Node | None:
    """The tool whose work this scope is. An agent or a model call inside a tool does its own."""
    for above in (node, *node.upwards()):
        if above.kind.tool_call:
            return above
        if above.kind.content == "messages" or above.kind.model_call:
            break
    return None


def remember(node: Node, error: Any) -> None:
    """What a tool's error says is tool content, wherever it is said again."""
    if node.kind.tool_call:
        _calls(node).fail(call_of(node), _texts(error))


def admitted(node: Node, text: Any) -> Content:
    gate, tool = node.gate, _tool_at_fault(node)
    if tool is not None and not gate.tools.shows(failed=True):
        return Content(withheld="tool_content")
    if tool is None:
        calls = node.run.tool_calls.quotable(inside=None) if node.run.tool_calls else []
        return gate.admit_error(text, calls, inside=None)
    call = call_of(tool)
    if call.rule.withheld:
        return Content(withheld=call.rule.withheld)
    return gate.admit_error(text, list({call, *_calls(node).quotable(inside=call)}), inside=call)


def _texts(error: Any) -> Iterator[str]:
    """The messages of an error, and of each that led to it."""
    if not issubclass(type(error), BaseException):
        value = error.value if type(error) is Content else error
        if isinstance(value, str | dict | list):
            yield as_text(value)
        return
    waiting, seen = [error], set[int]()
    while waiting and len(seen) < _LONGEST_CHAIN:
        if (each := waiting.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            yield from (str(each), *getattr(each, "__notes__", ()))
            waiting += (each.__cause__, each.__context__, *getattr(each, "exceptions", ()))
