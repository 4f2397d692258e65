"""Gates a list of messages: the newest whole ones that fit, with tool parts under tool rules."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from runspan.events import Content
from runspan.privacy import shapes
from runspan.privacy.copying import TooLargeError, encode, raw_size, well_formed
from runspan.privacy.history import History
from runspan.privacy.memo import Memo
from runspan.privacy.plain import Plain
from runspan.privacy.policy import Privacy
from runspan.privacy.shapes import Part
from runspan.privacy.tools import NO_RULE, Rule, ToolGate
from runspan.privacy.values import Values

Calls = Mapping[str, Rule]

_DATA_URI = re.compile(r"(data:[\w/+.-]{0,80};base64,)[A-Za-z0-9+/=]{64,}")
_TOOL_FIELDS = {"tool_call": "arguments", "tool_call_response": "response"}
_FEW = 256


class _TextMessage(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, msgspec.Meta(min_length=1)]


class _TextPart(msgspec.Struct, tag="text", gc=False):
    content: str


class _Message(msgspec.Struct, gc=False):
    role: str
    parts: tuple[_TextPart]


_TextMessages = list[_TextMessage]


class MessageGate:
    """`calls` holds the rules of single calls in the run, such as the ones that failed."""

    def __init__(self, values: Values, tools: ToolGate, plain: Plain, privacy: Privacy) -> None:
        self._privacy = privacy
        self._values = values
        self._tools = tools
        self._plain = plain

    def messages(self, value: Any, role: str, calls: Calls, history: History | None) -> Content:
        listed = shapes.message_list(value, role)
        if listed is None:
            content = self.value(value, calls)
            if content.text is None:
                return content
            text = content.text
            message = encode([{"role": role, "parts": [{"type": "text", "content": text}]}])
            return self._fitted(message)
        new = history.new(listed) if history and self._privacy.history == "new" else listed
        memo = None
        # A user's function may answer differently the next time, and so is always asked.
        if history and new is listed and not (self._tools.strict or self._privacy.redactor):
            memo = history.messages
        content = self._plain_text(new) or self._newest(new, listed, role, calls, memo)
        if new is listed:
            return content
        return replace(content, repeated_messages=len(listed) - len(new) or None)

    def _plain_text(self, messages: Sequence[Any]) -> Content | None:
        """A short way for the commonest list: text messages that fit, with nothing to hide."""
        if len(messages) > _FEW:
            return None
        try:
            said = msgspec.convert(messages, _TextMessages)
            texts = [message.content for message in said]
            if sum(map(len, texts)) > self._values.limit:
                return None
            if not self._values.redactor.are_plain(texts):
                return None
        except ValueError:
            return None
        text = encode([_Message(each.role, (_TextPart(each.content),)) for each in said])
        return Content("array", text) if len(text) <= self._values.limit else None

    def instructions(self, value: Any) -> Content:
        """System instructions, which are parts with no message around them."""
        listed = shapes.message_list(value, "system") or [value]
        messages = [self._read(raw, "system") for raw in listed]
        try:
            parts = [self._part(part, {}, ()) for m in messages for part in m["parts"]]
        except TooLargeError:
            return Content("array", omitted_chars=raw_size(value))
        except Exception as error:
            return self._values.withheld(error)
        return self._fitted(encode(parts))

    def definitions(self, tools: Any, history: History | None) -> Content:
        def gate(listed: Any) -> Content:
            return self._values.seal(self._values.copy(listed, "a tool definition"), schema=True)

        listed = shapes.read_definitions(tools)
        if history is None or self._privacy.redactor:
            return gate(listed)
        history.definitions.next_chat(None)
        return history.definitions.gated(listed, gate)

    def value(self, value: Any, calls: Calls) -> Content:
        """Any value. Tool calls and results inside it, as in a graph's state, keep their rules."""
        if isinstance(value, str) and len(value) > self._values.budget:
            return Content("string", omitted_chars=len(value))
        data = self._values.copy(value, "an input or output")
        return self._values.seal(self._without_tool_content(data, calls, ()))

    def _without_tool_content(self, data: Any, calls: Calls, around: Sequence[Any]) -> Any:
        if isinstance(data, list):
            return [self._without_tool_content(item, calls, data) for item in data]
        if not isinstance(data, dict):
            return data
        message = shapes.read_message(data)
        parts = message["parts"] if message else [shapes.read_part(data) or {"type": None}]
        if not any(part["type"] in _TOOL_FIELDS for part in parts):
            return {key: self._without_tool_content(v, calls, ()) for key, v in data.items()}
        parts = [
            self._tool_part(p, calls, around) if p["type"] in _TOOL_FIELDS else p for p in parts
        ]
        return {**message, "parts": parts} if message else parts[0]

    def _fitted(self, text: str) -> Content:
        if len(text) > self._values.limit:
            return Content("array", omitted_chars=len(text))
        return Content("array", text)

    def _newest(
        self,
        new: Sequence[Any],
        listed: Sequence[Any],
        role: str,
        calls: Calls,
        memo: Memo[str] | None,
    ) -> Content:
        def gate(raw: Any) -> str:
            message = self._read(raw, role)
            message["parts"] = [self._part(part, calls, listed) for part in message["parts"]]
            return encode(message)

        if memo is not None:
            memo.next_chat((self._tools.code_runners, dict(calls)))
        kept: list[str] = []
        room = self._values.limit - 1
        size = 0
        for raw in reversed(new):
            try:
                text = gate(raw) if memo is None else memo.gated(raw, gate)
            except TooLargeError:
                size = raw_size(raw)
                break
            except Exception as error:
                return self._values.withheld(error)
            size = len(text)
            room -= size + 1
            if room < 0:
                break
            kept.append(text)
        omitted = len(new) - len(kept) or None
        if omitted and not kept:
            return Content("array", omitted_chars=size, omitted_messages=omitted)
        return Content("array", f"[{','.join(reversed(kept))}]", omitted_messages=omitted)

    def _read(self, raw: Any, role: str) -> dict[str, Any]:
        message = shapes.read_message(raw) or {"role": role, "parts": shapes.read_parts(raw)}
        message["role"] = self._plain.name(message["role"])
        if "name" in message:
            message["name"] = self._plain.name(message["name"])
        return message

    def _part(self, part: Part, calls: Calls, around: Sequence[Any]) -> Part:
        kind = part["type"]
        if kind in _TOOL_FIELDS:
            return self._tool_part(part, calls, around)
        if kind in ("text", "reasoning"):
            text = part["content"]
            if not isinstance(text, str):
                return {"type": kind, "content": (text and self.value(text, calls).text) or ""}
            return {"type": kind, "content": self._text(text)}
        return {key: self._text(text) for key, text in part.items()}

    def _text(self, text: str) -> str:
        if ";" in text and ";base64," in text:
            text = _DATA_URI.sub(lambda m: f"{m[1]}[{m.end() - m.end(1)} characters]", text)
        if len(text) > self._values.budget:
            raise TooLargeError
        return self._values.redactor.text(well_formed(text))

    def _tool_part(self, part: Part, calls: Calls, around: Sequence[Any]) -> Part:
        kind, tools = part["type"], self._tools
        field = _TOOL_FIELDS[kind]
        gated: Part = {"type": kind}
        if isinstance(call_id := part["id"], str):
            gated["id"] = call_id = self._plain.identifier(call_id)
        name = self._plain.name(part["name"]) if isinstance(part["name"], str) else None
        if kind == "tool_call":
            gated["name"] = name or "unknown"
        else:
            gated["response"] = None
        if not tools.enabled:
            return gated
        if part["withheld"] or isinstance(part["omitted_chars"], int):
            withheld = self._plain.name(part["withheld"]) if part["withheld"] else None
            content = Content(withheld=withheld, omitted_chars=part["omitted_chars"])
        elif part[field] is None:
            return gated
        else:
            rule = calls.get(gated.get("id", "")) or self._rule(name, call_id, around)
            seal = tools.arguments if kind == "tool_call" else tools.result
            content = seal(tools.hold(part[field], name), rule)
        if content.text is not None:
            gated[field] = content.value
        elif content.withheld:
            gated["withheld"] = content.withheld
        else:
            gated["omitted_chars"] = content.omitted_chars
        return gated

    def _rule(self, name: str | None, call_id: Any, around: Sequence[Any]) -> Rule:
        """A result seldom names its tool, so the name comes from the call before it."""
        if name is None and self._tools.strict:
            for raw in reversed(around):
                for part in (shapes.read_message(raw) or {}).get("parts", ()):
                    if part["type"] == "tool_call" and part["id"] == call_id:
                        return self._tools.rules.get(part["name"], NO_RULE)
        return self._tools.rules.get(name, NO_RULE)
