"""What all payloads share, and the form that content takes once it has passed the gate."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, NoReturn

import msgspec

Tier = Literal["minimal", "standard", "firehose"]
Switch = Literal["content", "tool_content"]


def _kind(class_name: str) -> str:
    """A payload's kind, which is its class's name in snake case: `TextChunk` is "text_chunk"."""
    words = "".join(f"_{c.lower()}" if c.isupper() else c for c in class_name)
    return words[1:].removesuffix("_report")


class Payload(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=_kind):
    """The base class of the data that an event carries.

    `tier` is the lowest tier of sink that gets the payload. `gated` maps each field that holds
    content to the privacy switch that it obeys.
    """

    kind: ClassVar[str]
    tier: ClassVar[Tier] = "standard"
    gated: ClassVar[dict[str, Switch]] = {}

    def __init_subclass__(cls) -> None:
        cls.kind = _kind(cls.__name__)


class Content(msgspec.Struct, frozen=True, omit_defaults=True):
    """A value after the gate: its redacted text, or the reason that there is none.

    `text` is the value itself if `type` is "string", and JSON otherwise.
    """

    type: str | None = None
    text: str | None = None
    keys: tuple[str, ...] | None = None
    withheld: str | None = None
    omitted_chars: int | None = None
    omitted_keys: int | None = None
    omitted_messages: int | None = None
    repeated_messages: int | None = None

    @property
    def value(self) -> Any:
        """A fresh copy of the value, or None if it was left out."""
        if self.text is None or self.type == "string":
            return self.text
        return msgspec.json.decode(self.text)


class FrozenDict(dict[str, Any]):
    """A dict that cannot be changed, so that one sink cannot alter an event for the next."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("events are frozen")

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse
