"""Gates a list of messages: the system's and the newest whole ones that fit."""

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
from runspan._core.privacy.tool_parts import Calls, Ruling, ToolParts
from runspan._core.privacy.tools import ToolGate
from runspan._core.privacy.values import Values
from runspan._core.texts import encode, well_formed
from runspan._core.wire import parts, shapes
from runspan._core.wire.parts import TOOL_FIELDS, Part
from runspan._core.wire.stored import text_of

_FEW = 256
_INSTRUCTING = ("system", "developer")


class _TextMessage(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, msgspec.Meta(min_length=1)]


class _TextPart(msgspec.Struct, tag="text", gc=False):
    content: str


class _Message(msgspec.Struct, gc=False):
    role: str
    parts: tuple[_TextPart]


_TextMessages = list[_TextMessage]
_Messages = Memo[tuple[str, list[Ruling]]]


class MessageGate:
    """`calls` holds the rules of single calls in the run, such as the ones that failed."""

    def __init__(
        self, values: Values, tools: ToolGate, plain: MetadataSanitizer, privacy: Privacy
    ) -> None:
        self._privacy = privacy
        self._values = values
        self._tools = tools
        self._plain = plain
        # The policy's function may answer differently the next time, and so is always asked.
        self._remembers = privacy.redactor is None
        self._shared = SharedMemo()

    def messages(
        self, value: Any, role: str, calls: Calls, history: History | None, *, strict: bool
    ) -> Content:
        """With `strict`, the value may be the application's own data, and is then kept whole."""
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
            tool_parts = ToolParts(self._tools, self._plain, calls, listed)
            content = self._newest(new, role, tool_parts, memo)
        if new is listed:
            return content
        return replace(content, repeated_messages=len(listed) - len(new) or None)

    def _plain_text(self, messages: Sequence[Any]) -> Content | None:
        """A short way for the commonest list: text messages that fit, with nothing to hide."""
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
        """System instructions, which are parts with no message around them."""
        return self._once("system", value, self._instructions)

    def _once(self, field: str, value: Any, admit: Callable[[Any], Content]) -> Content:
        """What `admit` gives for the value, which is remembered if the value is plain data."""
        if not self._remembers or (digest := digest_of(value)) is None:
            return admit(value)
        content: Content | None = self._shared.get((field, digest))
        if content is None:
            content = admit(value)
            self._shared.put((field, digest), content, getsizeof(content.text))
        return content

    def _instructions(self, value: Any) -> Content:
        listed = shapes.message_list(value, "system") or [value]
        tool_parts = ToolParts(self._tools, self._plain, {})
        try:
            found = [part for raw in listed for part in self._read(raw, "system")["parts"]]
            return self._fitted(encode([self._part(part, tool_parts) for part in found]))
        except TooLargeError:
            return Content("array", omitted_chars=raw_size(value))
        except Exception as error:
            return self._values.withheld(error)

    def definitions(self, tools: Any) -> Content:
        """Tools' definitions. Those that hold objects are remembered by their copy."""
        read = shapes.read_definitions(tools)
        if plain_bytes(read) is None:
            read = self._values.copy(read, "a tool definition")
        return self._once("tools", read, self._definitions)

    def _definitions(self, read: Any) -> Content:
        copy = read if isinstance(read, Content) else self._values.copy(read, "a tool definition")
        return self._values.seal(copy, schema=True)

    def value(self, value: Any, calls: Calls) -> Content:
        """Any value. Tool calls and results inside it, as in a graph's state, keep their rules."""
        return self._value(value, ToolParts(self._tools, self._plain, calls))

    def _value(self, value: Any, tool_parts: ToolParts) -> Content:
        return self._values.seal(tool_parts.within(self._values.copy(value, "an input or output")))

    def _fitted(self, text: str) -> Content:
        if len(text) > self._values.limit:
            return Content("array", omitted_chars=len(text))
        return Content("array", text)

    def _newest(
        self, messages: Sequence[Any], role: str, tool_parts: ToolParts, memo: _Messages | None
    ) -> Content:
        """The opening instructions are kept first, and then the messages back from the end."""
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
        message, tool_parts.rulings = self._read(raw, role), []
        message["parts"] = [self._part(part, tool_parts) for part in message["parts"]]
        text = encode(message)
        if digest is not None:
            self._shared.put(digest, (text, tool_parts.rulings), getsizeof(text))
        elif memo is not None:
            memo.put(fingerprint, (text, tool_parts.rulings))
        return text

    def _read(self, raw: Any, role: str) -> dict[str, Any]:
        message = shapes.read_message(raw) or {"role": role, "parts": parts.read_parts(raw)}
        message["role"] = self._plain.name(message["role"])
        if "name" in message:
            message["name"] = self._plain.name(message["name"])
        return message

    def _part(self, part: Part, tool_parts: ToolParts) -> Part:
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
