"""What a span has of a conversation or of a tool's values, whichever library wrote it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from runspan._core.conventions import foreign, tracers
from runspan._core.conventions import names as n
from runspan._core.conventions.content import WRAPPERS, is_message
from runspan._core.conventions.tracers import CLAUDE_CODE, TRACERS, Tracer
from runspan._core.events import kinds
from runspan._core.privacy.tool_parts import WITHHELD
from runspan._core.spans import Attributes, as_plain_data
from runspan._core.texts import as_data, as_text
from runspan._core.wire import shapes
from runspan._read.traces import wrappers
from runspan._read.traces.saved import SavedSpan

Message = dict[str, Any]


class Side(NamedTuple):
    """What went into a span, or what came out of it."""

    place: int  # in the table of tracers' pairs
    role: str
    name: str
    of_a_tool: str
    of_a_search: str
    envelopes: tuple[str, ...]  # the keys under which a dump may have its messages or its text


Instead = Callable[[Message, Side], str]  # takes one part of a message

_ANY_ENVELOPE = ("messages", "contents", "content", "message", "text", "kwargs")
ASKED = Side(
    place=0,
    role="user",
    name="input",
    of_a_tool="arguments",
    of_a_search=n.GEN_AI_RETRIEVAL_QUERY_TEXT,
    envelopes=(
        *_ANY_ENVELOPE,
        "new_message",
        "prompt",
        "question",
        "query",
        "task",
        "input",
        "inputs",
    ),
)
ANSWERED = Side(
    place=1,
    role="assistant",
    name="output",
    of_a_tool="result",
    of_a_search=n.GEN_AI_RETRIEVAL_DOCUMENTS,
    envelopes=(*_ANY_ENVELOPE, "answer", "output", "outputs", "response", "result", "raw"),
)

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NOTHING = (None, "{}")  # ADK writes an empty object where it has nothing.
_ALWAYS_JSON = (tracers.VERCEL.namespaces, tracers.OPENLLMETRY.namespaces)
_DEEPEST = 4


class Line(msgspec.Struct, frozen=True, array_like=True):
    """One part of a message, or a value. `speaker` is a role, or says what the part is."""

    speaker: str
    text: str


def _names(column: str, side: Side, among: tuple[Tracer, ...]) -> list[str]:
    """The attribute names in one column of the table of tracers, for one side."""
    return [name for each in among for name in getattr(each, column)[side.place].split()]


_COLUMNS = ("messages", "flat_messages", "dumps", "tool_values")
_KEYS = {
    (column, side, is_claude_code): _names(column, side, among)
    for column in _COLUMNS
    for side in (ASKED, ANSWERED)
    for is_claude_code, among in ((False, TRACERS), (True, (*TRACERS, CLAUDE_CODE)))
}
# These are shown whole, and so need not be listed among a span's other attributes.
SHOWN_KEYS = frozenset(
    (
        n.GEN_AI_SYSTEM_INSTRUCTIONS,
        *(
            key
            for side in (ASKED, ANSWERED)
            for column in ("messages", "tool_values")
            for key in (*_KEYS[column, side, False], *_names("dumps", side, (tracers.RUNSPAN,)))
        ),
    )
)


def _first(span: SavedSpan, side: Side, *columns: str) -> tuple[str, Any]:
    """The first of these columns' attributes that the span or one of its events has."""
    is_claude_code = foreign.is_claude_code(span.attributes)
    is_ours = foreign.is_ours(span.attributes)
    for column in columns:
        for holder in (span.attributes, *(event.attributes for event in span.events)):
            for key in _KEYS[column, side, is_claude_code]:
                value = None if is_ours and foreign.is_label(key) else holder.get(key)
                if value is not None and (column != "dumps" or value not in _NOTHING):
                    return key, value
    return "", None


def _parsed(value: Any) -> Any:
    return as_data(as_plain_data(value))


def tool_value(span: SavedSpan, side: Side) -> Any:
    """A tool's arguments or result as the tool had it. Text that holds JSON is parsed."""
    key, value = _first(span, side, "tool_values", "dumps")
    if value is None:
        said = [_event_text(attributes) for _, attributes in _message_events(span, side)]
        return _only_text(_parsed(said[0])) if said else None
    stated = span.attributes.get(f"runspan.tool.{side.of_a_tool}.type", "object")
    parsed, wrapper = _parsed(value), WRAPPERS[side.of_a_tool]
    if stated != "object" and type(parsed) is dict and list(parsed) == [wrapper]:
        return _parsed(parsed[wrapper])
    is_json = stated not in ("object", "string") or key.startswith(_ALWAYS_JSON)
    return _unwrapped(span, _decoded(parsed) if is_json else parsed)


def _decoded(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        return _parsed(msgspec.json.decode(value))
    return value


def _dump(span: SavedSpan, side: Side) -> Any:
    """The span's dumped input or output, parsed and out of its tracer's wrapping."""
    key, value = _first(span, side, "dumps")
    return _unwrapped(span, _decoded(value) if key.startswith(_ALWAYS_JSON) else _parsed(value))


def _unwrapped(span: SavedSpan, value: Any) -> Any:
    return value if foreign.is_ours(span.attributes) else wrappers.inside(value)


def _only_text(blocks: Any) -> Any:
    """The text in a list of one block, which is how Strands gives a tool's result."""
    is_one = type(blocks) is list and len(blocks) == 1 and type(blocks[0]) is dict
    return _parsed(blocks[0]["text"]) if is_one and list(blocks[0]) == ["text"] else blocks


def messages(span: SavedSpan, side: Side) -> list[Message] | None:
    """The span's input or output as messages in the conventions' shape, or None if it has none."""
    if (stated := _first(span, side, "messages")[1]) is not None:
        return _read(_parsed(stated), side)
    is_claude_code = foreign.is_claude_code(span.attributes)
    for prefix in _KEYS["flat_messages", side, is_claude_code]:
        if flat := _unflattened(span.attributes, f"{prefix}."):
            return _read([{"role": side.role, **_plain(each)} for each in flat], side)
    if events := list(_message_events(span, side)):
        listed = [{"role": role, "content": _parsed(_event_text(said))} for role, said in events]
        lists = [each["content"] for each in listed if type(each["content"]) is list]
        if len(lists) == len(listed) and all(_has_our_shape(m) for each in lists for m in each):
            return [message for each in lists for message in each]
        whole = listed[0]["content"] if len(listed) == 1 else None
        is_a_dump = type(whole) is dict and not whole.keys().isdisjoint(("inputs", "outputs"))
        return (_read(whole, side) if is_a_dump else None) or _read(listed, side)
    return _read(_dump(span, side), side)


def _message_events(span: SavedSpan, side: Side) -> Iterator[tuple[str, Attributes]]:
    """The conventions' older events, which Strands writes. It has results among a user's parts."""
    for event in span.events:
        if side is ANSWERED and event.name == "gen_ai.choice":
            yield side.role, event.attributes
        elif side is ASKED and (named := _MESSAGE_EVENT.fullmatch(event.name)):
            is_blocks = named[1] == "tool" and "toolResult" in str(event.attributes.get("content"))
            yield "user" if is_blocks else named[1], event.attributes


def _event_text(attributes: Attributes) -> Any:
    return attributes.get("content", attributes.get("message"))


def _unflattened(attributes: Attributes, prefix: str) -> list[Any]:
    """The list that keys such as `PREFIX.0.role` spell."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, last = key.removeprefix(prefix).split(".")[:16]
            branch = tree
            for name in path:
                if type(branch.get(name)) is not dict:
                    branch[name] = {}
                branch = branch[name]
            branch.setdefault(last, value)
    places = sorted((key for key in tree if key.isdecimal()), key=lambda key: (len(key), key))
    return [tree[key] for key in places if type(tree[key]) is dict]


def _plain(item: Any) -> Any:
    """An unflattened item with numbered keys as lists, and without OpenInference's extra level."""
    if type(item) is not dict:
        return item
    if item and all(key.isdecimal() for key in item):
        return [_plain(item[key]) for key in sorted(item, key=lambda key: (len(key), key))]
    if len(item) == 1 and (only := next(iter(item))) in ("message", "message_content", "tool_call"):
        return _plain(item[only])
    return {("content" if key == "contents" else key): _plain(v) for key, v in item.items()}


def _read(value: Any, side: Side, depth: int = 0) -> list[Message] | None:
    """The messages in a value, which may be inside a request, a reply or a state."""
    if value is None or depth > _DEEPEST:
        return None
    if type(value) is list:
        if all(map(_has_our_shape, value)):
            return value
        value = [wrappers.deserialised(each) for item in value for each in _as_list(item)]
    if (listed := shapes.message_list(value, side.role)) is not None:
        return [message for raw in listed if (message := shapes.read_message(raw))]
    for key in side.envelopes if type(value) is dict else ():
        if found := _read(value.get(key), side, depth + 1):
            return found
    return None


def _has_our_shape(value: Any) -> bool:
    return is_message(value) and all(
        type(part) is dict and "type" in part for part in value["parts"]
    )


def _as_list(item: Any) -> list[Any]:
    is_batch = type(item) is list and all(type(each) is dict for each in item)
    return item if is_batch else [tuple(item) if type(item) is list else item]


def last_text(span: SavedSpan, side: Side) -> str | None:
    """The user's last words or the assistant's answer, or else a whole value that has no messages.

    What the assistant said before a tool was called is a remark, and no answer.
    """
    if (found := messages(span, side)) is None:
        whole = _first(span, side, "dumps")[1]
        return None if whole is None or _dump(span, side) is None else as_text(as_plain_data(whole))
    for message in reversed(found):
        parts = message["parts"]
        is_unfinished = message["role"] != side.role or (parts and _ends_in_a_call(parts))
        if side is ANSWERED and is_unfinished:
            return None
        texts = [as_text(part.get("content") or "") for part in parts if part["type"] == "text"]
        if texts and message["role"] == side.role:
            return "\n".join(texts)
    return None if any(message["parts"] for message in found) else ""


def _ends_in_a_call(parts: list[Any]) -> bool:
    """Whether a message ends with a tool call or its result, and not with an answer."""
    kinds = [part["type"] for part in parts]
    if "tool_call_response" in kinds:
        return bool(kinds[-1] != "text")
    return "tool_call" in kinds


def lines(span: SavedSpan, side: Side, instead: Instead | None = None) -> list[Line]:
    """What went into the span or came out of it, for display.

    `instead` gives the text for a tool's value that a message lacks.
    """
    kind = foreign.kind_of(span.attributes)
    value: Any = span.attributes.get(side.of_a_search)
    if kind is kinds.TOOL:
        value = tool_value(span, side)
    elif value is None:
        is_plain_step = foreign.is_ours(span.attributes) and kind and kind.content != "messages"
        found = None if is_plain_step else messages(span, side)
        if side is ASKED and (system := span.attributes.get(n.GEN_AI_SYSTEM_INSTRUCTIONS)):
            parts = _parsed(system)
            found = [{"role": "system", "parts": _as_list(parts)}, *(found or ())]
        if found:
            return [
                _line(str(each["role"]), part, instead) for each in found for part in each["parts"]
            ]
        value = _first(span, side, "messages", "dumps", "tool_values")[1]
    return [] if value is None else [Line(side.name, as_text(as_plain_data(value)))]


def _line(role: str, part: Any, instead: Instead | None) -> Line:
    if not isinstance(part, dict):
        return Line(role, as_text(part))
    kind = str(part.get("type"))
    if kind in ("text", "reasoning"):
        return Line(role if kind == "text" else "thinking", as_text(part.get("content") or ""))
    if kind.endswith(("tool_call", "tool_call_response")):
        keys = ("arguments", "response", "result", "value", kind)
        value = next((part[key] for key in keys if key in part), None)
        speaker = "tool result" if kind.endswith("response") else f"calls {part.get('name')}"
        if instead is not None and value in (None, WITHHELD):
            value = instead(part, ANSWERED if kind.endswith("response") else ASKED)
        return Line(speaker, "(not recorded)" if value is None else as_text(value))
    return Line(role, f"({kind})")
