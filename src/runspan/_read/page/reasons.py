"""In words, why a span went wrong, and why it has no content."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._read.traces.conversation import Line
from runspan._read.traces.rows import Row
from runspan._read.traces.saved import SavedSpan

_OF_AN_OUTCOME = {
    "failed": "It failed, and no reason was recorded.",
    "abandoned": "It never ended. Its process stopped, or nothing closed it.",
}
_OF_WITHHOLDING = {
    "failed": "the values of a call that did not succeed need failed_tool_content",
    "tool_content": "it quotes a tool, and tool content was off",
    "unserialisable": "it could not be copied",
}
_FLAGS = {"content": "--content", "tool_content": "--tool-content"}
_HTTP_STATUS = ("http.response.status_code", "http.status_code")


def why_it_ended_so(row: Row, span: SavedSpan) -> str | None:
    """In words, why a span did not end as done, or None if it did."""
    if row.outcome == "done":
        return None
    raised = next((event.attributes for event in span.events if event.name == "exception"), {})
    status = next(
        (str(span.attributes[key]) for key in _HTTP_STATUS if key in span.attributes), None
    )
    named = row.error_type if row.error_type not in ("_OTHER", status) else None
    reason = foreign.text(span.attributes, n.RUNSPAN_OUTCOME_REASON)
    parts = (
        status and f"HTTP {status}",
        named or foreign.text(raised, "exception.type"),
        row.error_message or foreign.text(raised, "exception.message"),
        None if reason in ("error", named) else reason,
    )
    return ": ".join(filter(None, parts)) or _OF_AN_OUTCOME.get(row.outcome)


def what_was_left_out(span: SavedSpan) -> list[str]:
    """What the span itself says about values that it lacks."""
    said = []
    for key, value in span.attributes.items():
        what, _, absence = key.removeprefix("runspan.").rpartition(".")
        if absence == "omitted_chars":
            said.append(f"{what} was over the size limit, at {value} characters.")
        elif absence == "withheld":
            said.append(f"{what} was withheld: {_OF_WITHHOLDING.get(str(value), value)}.")
        elif absence in ("omitted_messages", "omitted_items"):
            said.append(f"{what} lacks {value} messages that were over the size limit.")
    return said


def switches_needed(row: Row, said: Iterable[Line]) -> frozenset[str]:
    """The switches without which none of these lines of a span is shown."""
    speakers = [line.speaker for line in said]
    if not speakers:
        return frozenset()
    if row.tool is not None:
        return frozenset(["tool_content"])
    is_all_tools = all(each.startswith(("calls ", "tool result")) for each in speakers)
    return frozenset(["content", "tool_content"] if is_all_tools else ["content"])


def why_a_session_shows_none(needed: frozenset[str] | None, given: Container[str]) -> str:
    """In words, why a span of a coding agent's session has no content on the page.

    `needed` is what `switches_needed` says of the span as its file has it, if that is known.
    """
    if needed is None:
        return "A session's content is shown only with --content and --tool-content."
    flags = [flag for switch, flag in _FLAGS.items() if switch in needed and switch not in given]
    if flags:
        return f"Add {' and '.join(flags)} to see it."
    return "The privacy policy has withheld it." if needed else "The session's file has none here."


def why_a_trace_has_none(row: Row) -> str:
    """In words, which switches would have recorded this span's content.

    A trace does not say which switches were on, so this states the rule and not a cause.
    """
    if row.foreign:
        return "The trace has none here, from the library that made this span."
    if row.tool is None:
        switches = "content=True"
    elif row.outcome == "done":
        switches = "tool_content=True"
    elif row.outcome == "failed":
        switches = "failed_tool_content=True"
    else:
        switches = "tool_content=True, failed_tool_content=True"
    return f"The trace has none here. Recording any needs Privacy({switches}) while the agent runs."


def why_a_message_lacks(part: Mapping[str, Any]) -> str | None:
    """What a message says about a tool's value that it lacks."""
    if size := part.get("omitted_chars"):
        return f"(over the size limit, at {size} characters)"
    if withheld := part.get("withheld"):
        return f"(withheld: {_OF_WITHHOLDING.get(str(withheld), withheld)})"
    return None
