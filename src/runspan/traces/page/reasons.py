"""In words, why a span went wrong, and why it has no content."""

from __future__ import annotations

from runspan.otel import foreign
from runspan.otel import names as n
from runspan.traces.rows import Row
from runspan.traces.saved import SavedSpan

_OF_AN_OUTCOME = {
    "failed": "It failed, and no reason was recorded.",
    "abandoned": "It never ended. Its process stopped, or nothing closed it.",
}
_OF_WITHHOLDING = {
    "failed": "a failed call's values need failed_tool_content",
    "tool_content": "it quotes a tool, and tool content was off",
    "unserialisable": "it could not be copied",
}
_HTTP_STATUS = ("http.response.status_code", "http.status_code")


def why_it_ended_so(row: Row, span: SavedSpan) -> str | None:
    if row.outcome == "done":
        return None
    raised = next((event.attributes for event in span.events if event.name == "exception"), {})
    status = next(
        (str(span.attributes[key]) for key in _HTTP_STATUS if key in span.attributes), None
    )
    named = row.error_type if row.error_type not in ("_OTHER", status) else None
    parts = (
        status and f"HTTP {status}",
        named or foreign.text(raised, "exception.type"),
        row.error_message or foreign.text(raised, "exception.message"),
        foreign.text(span.attributes, n.RUNSPAN_OUTCOME_REASON),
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


def why_no_content(row: Row, span: SavedSpan, *, is_asked_for: bool, others_have_it: bool) -> str:
    """`others_have_it` says whether a span under the same switch, in its trace, has content."""
    switch = "tool_content" if row.tool is not None else "content"
    if span.witness == "session":
        flag = f"--{switch.replace('_', '-')}"
        return "The session's file has none here." if is_asked_for else f"Add {flag} to see it."
    if row.foreign:
        return "The library that traced this span recorded none, or it was removed on the way here."
    if row.tool is not None and row.outcome == "failed":
        return "A failed call's values are recorded only with Privacy(failed_tool_content=True)."
    if others_have_it:
        return "None was given for this span."
    return f"None was recorded. That needs Privacy({switch}=True) while the agent runs."
