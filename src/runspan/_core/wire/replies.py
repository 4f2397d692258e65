"""The types that every API's reader returns, and the small functions that the readers share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import msgspec

from runspan._core.events import Billing, Chat, Embeddings, ModelUsage, Usage

Json = dict[str, Any]

_CODE = re.compile(r"[\w<][\w.:/<>$+-]{0,127}", re.ASCII)


def error_code(*candidates: Any) -> str:
    """The first candidate that is a code or a class's name. Free text may quote content."""
    codes = (str(each) for each in candidates if each and isinstance(each, str | int))
    return next(filter(_CODE.fullmatch, codes), "_OTHER")


def read(holder: Any, *path: str) -> Any:
    """Follows `path` through dicts or objects, and returns None if any step is missing."""
    for name in path:
        if holder is None:
            return None
        holder = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    return holder


def first(holder: Any, *names: str) -> Any:
    """The first of these fields that is not None."""
    is_dict = isinstance(holder, dict)
    for name in names:
        if (value := holder.get(name) if is_dict else getattr(holder, name, None)) is not None:
            return value
    return None


def added(*counts: int | None) -> int | None:
    """Their sum, or None if none is known."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """What a model was asked. Its content is in the provider's own shape."""

    payload: Chat | Embeddings
    input: Any = None
    system: Any = None
    tools: Any = None


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    """What a model answered. The fields have the names that `record` takes.

    `error` is the provider's message, or True, for a failure that came as data.
    """

    output: Any = None
    usage: Usage | None = None
    billing: Billing | None = None
    finish_reason: tuple[str, ...] | None = None
    response_id: str | None = None
    response_model: str | None = None
    dimensions: int | None = None
    error: str | bool | None = None
    error_type: str | None = None

    def fields(self) -> Json:
        """The fields that are known, to pass to `record` or `witness`."""
        stated = msgspec.structs.asdict(self)
        return {name: value for name, value in stated.items() if value is not None}


def billing(
    units: Json, *, steps: Iterable[tuple[Any, Usage | None]] = (), **terms: Any
) -> Billing | None:
    """A `Billing` of the units and terms that are known, or None if none is.

    `steps` pairs the names of other models that took part with their usage.
    """
    counted = {unit: count for unit, count in units.items() if count}
    others = tuple(ModelUsage(model, usage) for model, usage in steps if model and usage)
    named = {term: value.lower() for term, value in terms.items() if isinstance(value, str)}
    if not (counted or others or any(named.values())):
        return None
    return Billing(units=counted or None, other_models=others or None, **named)


def failure(error: Any) -> Json:
    """The fields of a `Reply` for an API's error object, if there is one."""
    if not error:
        return {}
    if isinstance(error, str):
        return {"error": error, "error_type": "_OTHER"}
    code = error_code(*(read(error, name) for name in ("status", "code", "type")))
    return {"error": read(error, "message") or True, "error_type": code}


class Accumulator(Protocol):
    """Accumulates a stream's events. `complete` is True once the model has finished."""

    complete: bool

    def add(self, event: Any) -> bool:
        """Takes the next event, and returns whether it has new output."""

    def body(self) -> Any:
        """The body that a plain call would have given, as far as the stream has come."""


class Api(msgspec.Struct, frozen=True, kw_only=True):
    """The functions that read one model API.

    `request` reads a request's body and `reply` a reply's. `stream(content)` makes an accumulator
    for a stream's events, which keeps the answer's text only if `content` is true.
    """

    request: Callable[[Json], Request]
    reply: Callable[[Any], Reply]
    stream: Callable[[bool], Accumulator] | None = None


class PartialBlock:
    """One block of an answer, whose texts arrive in pieces."""

    def __init__(self, fields: Json | None = None) -> None:
        self.fields = dict(fields or {})
        self._texts: dict[str, list[str]] = {}

    def extend(self, name: str, piece: Any) -> None:
        """Appends a piece to the text field called `name`."""
        if piece:
            self._texts.setdefault(name, []).append(piece)

    def whole(self) -> Json:
        """The block's fields, with each text joined."""
        joined = {
            name: (start if isinstance(start := self.fields.get(name), str) else "") + "".join(rest)
            for name, rest in self._texts.items()
        }
        return self.fields | joined
