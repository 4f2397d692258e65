"""Redacts a list of messages, and keeps the instructions and the newest messages that fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import getsizeof
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec.structs import replace

from runspan._core import media
from runspan._core.copying import TooLargeError, raw_size
from runspan._core.events import Content
from runspan._core.privacy.history import History
from runspan._core.privacy.memo import Memo, SharedMemo, digest_of
from runspan._core.privacy.metadata import MetadataSanitizer
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.snapshots import plain_bytes
from runspan._core.privacy.tool_parts import AppliedRule, Calls, ToolParts
from runspan._core.privacy.tools import ToolGate
from runspan._core.privacy.values import ValueGate
from runspan._core.texts import encode, well_formed
from runspan._core.wire import parts, shapes
from runspan._core.wire.parts import TOOL_FIELDS, Part
from runspan._core.wire.stored import text_of

_FEW = 256
_INSTRUCTING = ("system", "developer")


class _TextMessage(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A message with only a role and text, as most APIs take it."""

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, msgspec.Meta(min_length=1)]


class _TextPart(msgspec.Struct, tag="text", gc=False):
    """A text part in the conventions' shape."""

    content: str


class _Message(msgspec.Struct, gc=False):
    """A message with one text part, in the conventions' shape."""

    role: str
    parts: tuple[_TextPart]


_TextMessages = list[_TextMessage]
_Messages = Memo[tuple[str, list[AppliedRule]]]


class MessageGate:
    """Turns messages, instructions and tool definitions into redacted `Content`.

    Several methods take `calls`, which maps the id of a tool call in this run to the rule for its
    values.
    """

    def __init__(
        self, values: ValueGate, tools: ToolGate, metadata: MetadataSanitizer, privacy: Privacy
    ) -> None:
        self._privacy = privacy
        self._values = values
        self._tools = tools
        self._metadata = metadata
        # The policy's function may answer differently the next time, and so is always asked.
        self._remembers = privacy.redactor is None
        self._shared = SharedMemo()

    def messages(
        self, value: Any, role: str, calls: Calls, history: History | None, *, strict: bool
    ) -> Content:
        """The value as a redacted list of messages in the conventions' shape.

        `role` is for text that names no role. With `strict`, the value may be the application's own
        data, and is kept whole as one message unless it is surely a list of messages.
        """
        listed = shapes.message_list(value, role, strict=strict)
        if listed is None:
            whole = self.value(value, calls)
            if (text := whole.text) is None:
                return whole
            message = encode([{"role": role, "parts": [{"type": "text", "content": text}]}])
            return self._fitted(message)
        new = listed
        if history and self._privacy.history == "new":
            new = history.new(listed, self._shared)
        content = self._plain_text(new)
        if content is None:
            memo = history.messages if history and self._remembers else None
            if memo is not None:
                memo.next_chat()
            tool_parts = ToolParts(self._tools, self._metadata, calls, listed)
            content = self._newest(new, role, tool_parts, memo)
        if new is listed:
            return content
        return replace(content, repeated_messages=len(listed) - len(new) or None)

    def _plain_text(self, messages: Sequence[Any]) -> Content | None:
        """A fast path for text messages that fit and need no redaction, or None."""
        if len(messages) > _FEW or set(map(type, messages)) != {dict}:
            return None
        try:
            said = msgspec.convert(messages, _TextMessages)
            texts = [message.content for message in said]
            if sum(map(str.__len__, texts)) > self._values.limit:
                return None
            if not self._values.redactor.are_plain(texts):
                return None
            text = encode([_Message(each.role, (_TextPart(each.content),)) for each in said])
        except (TypeError, ValueError):
            return None
        return Content("array", text) if len(text) <= self._values.limit else None

    def instructions(self, value: Any) -> Content:
        """Redacts system instructions, which are parts with no message around them."""
        return self._cached("system", value, self._instructions)

    def _cached(self, field: str, value: Any, admit: Callable[[Any], Content]) -> Content:
        """Returns `admit(value)`, from the cache if the value is plain data that was seen."""
        if not self._remembers or (digest := digest_of(value)) is None:
            return admit(value)
        content: Content | None = self._shared.get((field, digest))
        if content is None:
            content = admit(value)
            self._shared.put((field, digest), content, getsizeof(content.text))
        return content

    def _instructions(self, value: Any) -> Content:
        listed = shapes.message_list(value, "system") or [value]
        tool_parts = ToolParts(self._tools, self._metadata, {})
        try:
            found = [part for raw in listed for part in self._read(raw, "system")["parts"]]
            return self._fitted(encode([self._part(part, tool_parts) for part in found]))
        except TooLargeError:
            return Content("array", omitted_chars=raw_size(value))
        except Exception as error:
            return self._values.withheld(error)

    def definitions(self, tools: Any) -> Content:
        """Redacts tool definitions. Any that hold objects are copied, to be cached."""
        read = shapes.read_definitions(tools)
        if plain_bytes(read) is None:
            read = self._values.copy(read, "a tool definition")
        return self._cached("tools", read, self._definitions)

    def _definitions(self, read: Any) -> Content:
        copy = read if isinstance(read, Content) else self._values.copy(read, "a tool definition")
        return self._values.redact(copy, schema=True)

    def value(self, value: Any, calls: Calls) -> Content:
        """Redacts any value. Tool calls inside it, as in a graph's state, obey their rules."""
        return self._value(value, ToolParts(self._tools, self._metadata, calls))

    def _value(self, value: Any, tool_parts: ToolParts) -> Content:
        return self._values.redact(
            tool_parts.within(self._values.copy(value, "an input or output"))
        )

    def _fitted(self, text: str) -> Content:
        """The JSON array as `Content`, or only its size if it is over the limit."""
        if len(text) > self._values.limit:
            return Content("array", omitted_chars=len(text))
        return Content("array", text)

    def _newest(
        self, messages: Sequence[Any], role: str, tool_parts: ToolParts, memo: _Messages | None
    ) -> Content:
        """The messages that fit: first the opening instructions, then from the newest back."""
        last = len(messages) - 1
        opening = 0
        while opening < last and self._read(messages[opening], role)["role"] in _INSTRUCTING:
            opening += 1
        kept: dict[int, str] = {}
        room, size = self._values.limit - 1, 0
        for index in (*range(opening), *range(last, opening - 1, -1)):
            try:
                size = len(text := self._message(messages[index], role, tool_parts, memo))
            except TooLargeError:
                size = max(raw_size(messages[index]), room)
            except Exception as error:
                return self._values.withheld(error)
            if size < room:
                kept[index] = text
                room -= size + 1
            elif index >= opening:
                break
        omitted = len(messages) - len(kept) or None
        joined = f"[{','.join(map(kept.__getitem__, sorted(kept)))}]"
        return Content(
            "array",
            text=joined if kept or not omitted else None,
            omitted_chars=size if omitted and last not in kept else None,
            omitted_messages=omitted,
        )

    def _message(self, raw: Any, role: str, tool_parts: ToolParts, memo: _Messages | None) -> str:
        """One message as it may leave. Plain data is remembered for all runs."""
        digest = fingerprint = known = None
        if memo is not None:
            if (digest := digest_of(raw)) is not None:
                known = self._shared.get(digest)
            else:
                known = memo.get(fingerprint := memo.fingerprint(raw))
        if known is not None and (not known[1] or tool_parts.still_hold(known[1])):
            return cast(str, known[0])
        message, tool_parts.applied_rules = self._read(raw, role), []
        message["parts"] = [self._part(part, tool_parts) for part in message["parts"]]
        text = encode(message)
        if digest is not None:
            self._shared.put(digest, (text, tool_parts.applied_rules), getsizeof(text))
        elif memo is not None:
            memo.put(fingerprint, (text, tool_parts.applied_rules))
        return text

    def _read(self, raw: Any, role: str) -> dict[str, Any]:
        """One message in the conventions' shape, with its parts not yet redacted."""
        message = shapes.read_message(raw) or {"role": role, "parts": parts.read_parts(raw)}
        message["role"] = self._metadata.name(message["role"])
        if "name" in message:
            message["name"] = self._metadata.name(message["name"])
        return message

    def _part(self, part: Part, tool_parts: ToolParts) -> Part:
        """One part of a message, redacted."""
        kind = part["type"]
        if kind in TOOL_FIELDS:
            return tool_parts.gated(part)
        if kind not in ("text", "reasoning"):
            return {key: self._text(text, tool_parts) for key, text in part.items()}
        if (text := text_of(part["content"])) is not None:
            return {"type": kind, "content": self._text(text, tool_parts)}
        said = part["content"] is not None and self._value(part["content"], tool_parts).text
        return {"type": kind, "content": said or ""}

    def _text(self, text: str, tool_parts: ToolParts) -> str:
        text = media.out_of_text(text)
        if len(text) > self._values.budget:
            raise TooLargeError
        return self._values.redactor.text(tool_parts.within(well_formed(text)))
