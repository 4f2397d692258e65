"""Checks and limits the data that leaves with every switch off: names, ids and attributes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from itertools import islice
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import astuple, replace

from runspan._core.copying import NOT_CLONEABLE
from runspan._core.events import Billing, Content, Usage
from runspan._core.events.payload import FrozenDict
from runspan._core.events.usage import Count
from runspan._core.faults import guarded, raise_if_signalled
from runspan._core.privacy.values import ValueGate
from runspan._core.redaction.redactor import REDACTED
from runspan._core.texts import as_text, well_formed
from runspan._core.wire.stored import fields_of, text_of

MAX_CHARS = 256
MAX_ITEMS = 20
MAX_ATTRIBUTES = 48

S = TypeVar("S", bound=msgspec.Struct)

_SORTS_BY_FIELD = {
    **dict.fromkeys(("call_id", "response_id", "previous_response_id"), "id"),
    "description": "prose",
}
_TEXT = str | None
_REMEMBERED = 1024
# Attributes that integrations write, which hold none of the user's text.
_OF_PROTOCOLS = (
    *("gen_ai.conversation.id", "gen_ai.output.type", "gen_ai.request.", "gen_ai.prompt.name"),
    *("gen_ai.prompt.version", "openai.request.", "aws.bedrock.guardrail.id"),
    *("mcp.method.name", "mcp.protocol.version", "rpc.status_code"),
)


@cache
def field_types(struct: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct)}


@cache
def _sorts(struct: type[msgspec.Struct]) -> dict[str, str | None]:
    """For each field in order, the sort of value that it holds, or None if no fast check fits."""
    sorts = {Any: "content", _TEXT: "name", str | tuple[str, ...] | None: "names"}
    sorts[Count | None] = "count"
    types = field_types(struct).items()
    return {field: _SORTS_BY_FIELD.get(field) or sorts.get(wanted) for field, wanted in types}


@cache
def _choices(struct: type[msgspec.Struct], field: str) -> tuple[Any, ...]:
    """The words that a field may be, if it is one of a few."""
    wanted = field_types(struct)[field]
    literals = (each for each in (wanted, *get_args(wanted)) if get_origin(each) is Literal)
    return tuple(word for literal in literals for word in get_args(literal))


class MetadataSanitizer:
    """Checks the types of payloads and attributes, removes secrets, and cuts long texts."""

    def __init__(self, values: ValueGate) -> None:
        self.report = values.report
        self._values = values
        self._names: dict[str, str] = {}
        self._reused: dict[int, object] = {}  # by their ids

    def identifier(self, text: str) -> str:
        """An id, cut to length. It is not redacted, since ids look like secrets."""
        return well_formed(text)[:MAX_CHARS]

    def name(self, text: str) -> str:
        """A name, cut to length. It is redacted too, since a model may have written it."""
        name = self._names.get(text)
        if name is None:
            # Redaction comes first, and reads past the cut, so that no half of a key is left.
            name = self._values.redactor.by_rules(well_formed(text[: 4 * MAX_CHARS]))[:MAX_CHARS]
            if len(text) <= MAX_CHARS:
                if len(self._names) >= _REMEMBERED:
                    self._names.clear()
                self._names[text] = name
        return name

    def key(self, text: str) -> str:
        """A name from the user's data, which also goes to their redactor. That may raise."""
        if not self._values.redactor.has_functions:
            return self.name(text)
        return self._values.redactor.text(well_formed(text[: 4 * MAX_CHARS]))[:MAX_CHARS]

    def _prose(self, text: str) -> str | None:
        """A description, redacted and cut, or None if the user's redactor raised."""
        try:
            return self.key(text)
        except Exception as error:
            self._values.withheld(error)
            return None

    def payload(self, payload: S, cut: dict[str, int] | None = None) -> S:
        """The payload with each plain field checked. `cut` gets the size of what was too long."""
        if id(payload) in self._reused:
            return payload
        for value, (field, sort) in zip(astuple(payload), _sorts(type(payload)).items()):  # noqa: B905
            if value is None:
                continue
            # Nearly every value is a name seen before, a short id or a count, and needs no work.
            if type(value) is str:
                if sort == "name" and self._names.get(value) == value:
                    continue
                if sort == "id" and len(value) <= MAX_CHARS and value.isascii():
                    continue
            elif sort == "count" and type(value) is int and 0 <= value <= 2**53:
                continue
            checked = self.field(type(payload), field, value, cut)
            if checked is not value:
                payload = replace(payload, **{field: checked})
        return payload

    def reusable(self, payload: S) -> S:
        """Checks a payload that will start many scopes, so that `payload` can skip it."""
        payload = self.payload(payload)
        if len(self._reused) < _REMEMBERED:
            self._reused[id(payload)] = payload
        return payload

    def field(
        self,
        struct: type[msgspec.Struct],
        field: str,
        value: Any,
        cut: dict[str, int] | None = None,
    ) -> Any:
        """The value as it may leave. One of the wrong type is reported, and gives None."""
        sort = _sorts(struct)[field]
        if sort == "content":
            return value
        if type(value) is Usage or type(value) is Billing:
            return self.payload(value)
        if type(value) is str and value in _choices(struct, field):
            return value
        if sort == "names" and type(value) is tuple and len(value) == 1 and type(value[0]) is str:
            return (self.name(value[0]),)
        if type(value) is not str or sort not in ("name", "names", "id", "prose"):
            wanted = field_types(struct)[field]
            try:
                value = _converted(value, wanted)
            except Exception as error:
                raise_if_signalled(error)
                owner = getattr(struct, "kind", "usage")
                self.report("%s.%s must be %s; it is left out", owner, field, _describe(wanted))
                return None
            if not isinstance(value, str | tuple):
                return value
        most = MAX_CHARS if isinstance(value, str) else MAX_ITEMS
        if cut is not None and len(value) > most:
            cut[field] = len(value) - most
        if isinstance(value, str):
            if sort == "prose":
                return self._prose(value)
            return self.identifier(value) if sort == "id" else self.name(value)
        return tuple(self.name(v) if isinstance(v, str) else self.payload(v) for v in value[:most])

    @guarded("reading attributes")
    def attributes(self, given: Any, inherited: Mapping[str, Any] | None = None) -> FrozenDict:
        """The user's attributes as every SDK takes them, with credentials removed."""
        kept = dict(inherited or {})
        if not issubclass(type(given), Mapping) or (given := fields_of(given)) is None:
            self.report("attributes and labels must be a mapping; they are left out")
            return FrozenDict(kept)
        for key, value in islice(given.items(), 4 * MAX_ATTRIBUTES):
            if not (key := text_of(key)):
                self.report("an attribute's key must be a non-empty string")
            elif len(kept) >= MAX_ATTRIBUTES and key not in kept:
                self.report("a scope takes %d attributes; more are left out", MAX_ATTRIBUTES)
                break
            elif value is not None:
                try:
                    kept.update(self._attribute(key, value))
                except Exception as error:
                    self._values.withheld(error)
        return FrozenDict(kept)

    def _attribute(self, key: str, value: Any) -> dict[str, Any]:
        """One attribute, redacted, or an attribute with its size if it is too long."""
        values, given_key = self._values, key
        is_of_protocol = key.startswith(_OF_PROTOCOLS)
        key = self.name(key) if is_of_protocol or key.startswith("runspan.") else self.key(key)
        data = values.copy(value, f"attribute {key!r}")
        if isinstance(data, Content):
            size = data.omitted_chars
            return {f"{key}.omitted_chars": size} if size else {key: NOT_CLONEABLE}
        if values.redactor.hides(given_key, data):
            return {key: REDACTED}
        data = values.redactor.data(data, functions=not is_of_protocol)
        if _is_number(data):
            return {key: data}
        text = as_text(data)
        if len(text) > values.limit:
            return {f"{key}.omitted_chars": len(text)}
        uniform = isinstance(data, list) and len(set(map(type, data))) <= 1
        if uniform and all(isinstance(item, str) or _is_number(item) for item in data):
            return {key: tuple(data)}
        return {key: text}


def _is_number(data: Any) -> bool:
    return isinstance(data, float) or (isinstance(data, int) and -(2**63) <= data < 2**63)


@cache
def _box(wanted: Any) -> Any:
    """A struct with one field of type `wanted`, for converting values to that type quickly.

    msgspec analyses a bare type on every call, but a struct only once.
    """
    return msgspec.defstruct("Box", [("value", wanted)], array_like=True)


def _converted(value: Any, wanted: Any) -> Any:
    """The value as the type `wanted`. It raises if there is no lossless conversion."""
    if issubclass(type(value), str):
        value = well_formed(value)
    elif wanted == _TEXT and (type(value) is int or type(value).__name__ == "UUID"):
        return str(value)
    elif type(value) is float and wanted == Count | None and value.is_integer():
        value = int(value)  # Gemini's settings have whole numbers as floats.
    value = msgspec.convert((value,), _box(wanted)).value
    if isinstance(value, int | float) and not (math.isfinite(value) and _is_number(value)):
        raise ValueError
    return value


def _describe(wanted: Any) -> str:
    """Describes a type in words, for a report."""
    if get_origin(wanted) is Literal:
        return "one of " + ", ".join(get_args(wanted))
    if get_origin(wanted) is tuple:
        return f"a list of {_describe(get_args(wanted)[0])}"
    if hasattr(wanted, "__metadata__"):
        return f"{_describe(wanted.__origin__)}, 0 or more"
    choices = [_describe(choice) for choice in get_args(wanted) if choice is not type(None)]
    return " or ".join(choices) or str(wanted.__name__)
