"""Reads ids, times and attributes in every form that tracers write them."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from runspan._core.conventions import foreign
from runspan._core.conventions.names import TYPES
from runspan._core.texts import parse_json
from runspan._read.loading.shapes.fields import Fields
from runspan._record.coding_agents.steps import digest

_HEX = re.compile(r"[0-9a-f]+")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_READERS: dict[str, Callable[[Any], Any]] = {
    "string": lambda text: msgspec.convert(text, str),
    "int": int,
    "double": float,
    "bool": bool,
    "bytes": base64.b64decode,
}
_SCALARS = {
    f"{name}{ending}": read for name, read in _READERS.items() for ending in ("Value", "_value")
}


class FieldError(ValueError):
    """A field of a span has the wrong form."""

    def __init__(self, field: str, wanted: str) -> None:
        super().__init__(f"a span's {field} is not {wanted}")


def text(fields: Fields, field: str) -> str:
    if type(found := fields.get(field) or "") is not str:
        raise FieldError(fields.name, "text")
    return found


def count(fields: Fields, field: str) -> int:
    return _whole(fields.get(field), fields.name) if field in fields.layout else 0


def _whole(given: Any, name: str) -> int:
    try:
        number = int(given or 0)
    except (TypeError, ValueError, OverflowError):
        number = -1
    if not 0 <= number < 2**64:
        raise FieldError(name, "a whole number")
    return number


def hex_id(given: Any, name: str, digits: int, *, any_text: bool = False) -> str:
    """An id as `digits` hex digits, from hex, base64 or a number, with or without a prefix.

    With `any_text`, any other text is hashed to an id.
    """
    if type(given) is str:
        if len(given) == digits and _HEX.fullmatch(given):
            return given
        plain = given.lower().removeprefix("tr-").removeprefix("0x").replace("-", "")
        if given.endswith("="):
            with suppress(ValueError):
                plain = base64.b64decode(given, validate=True).hex()
        if len(plain) <= digits and _HEX.fullmatch(plain):
            return plain.zfill(digits)
        if any_text:
            return digest(given, digits // 2)
    elif type(given) is int and 0 <= given < 16**digits:
        return f"{given:0{digits}x}"
    raise FieldError(name, f"{digits} hex digits")


def time_ns(fields: Fields, field: str) -> int:
    """A time in nanoseconds. If the field's name gives no unit, the number's size does."""
    given, name = fields.get(field), fields.name
    if name.endswith(("Nano", "_nano", "_ns")) or not given:
        return _whole(given, name)
    with suppress(TypeError, ValueError, OverflowError):
        if type(given) is list:  # JavaScript's seconds and nanoseconds
            return _whole(given[0] * 10**9 + given[1], name)
        if type(given) is str and not given.isdecimal():
            moment = msgspec.convert(given, datetime)
            since = moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH
            return _whole(since // timedelta(microseconds=1) * 1000, name)
        number = int(given) if type(given) is str else given
        units = (unit for unit in (10**9, 10**6, 10**3, 1) if 10**17 <= number * unit < 10**19)
        return _whole(number * next(units, 10**3), name)
    raise FieldError(name, "a time")


def attributes(given: Any) -> dict[str, Any]:
    """Reads attributes from a list of pairs, or from an object, which may be nested or text."""
    if type(given) is not list:
        members = parse_json(given) if type(given) is str else given
        return with_types(dict(_flattened(members or {}, prefix="")), ("string[]",))
    found = {}
    for pair in given:
        if type(value := pair.get("value")) is dict:
            if type(plain := value.get("stringValue")) is not str:
                plain = _any_value(value)
            value = plain
        elif TYPES.get(pair.get("key")) == "string[]":
            value = parse_json(str(value)) or value
        if value is not None:
            found[pair.get("key") or ""] = value
    if set(map(type, found)) - {str}:
        raise FieldError("key", "text")
    return found


def _any_value(typed: dict[str, Any]) -> Any:
    """Reads OTLP's `AnyValue`. A null, which JavaScript writes for NaN, gives None."""
    for key, value in typed.items():
        if value is None:
            continue
        if key in _SCALARS:
            return _SCALARS[key](value)
        if key in ("arrayValue", "array_value"):
            return tuple(map(_any_value, value.get("values") or ()))
        if key in ("kvlistValue", "kvlist_value"):
            pairs = value.get("values") or ()
            return {str(pair["key"]): _any_value(pair.get("value") or {}) for pair in pairs}
    return None


def _flattened(members: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yields nested attributes under their dotted names.

    Phoenix nests `a.0.b` as `{"a": [{"b": ...}]}`. Content keeps its own structure.
    """
    for name, value in members.items():
        key = prefix + name
        if type(value) is list and value and all(type(item) is dict for item in value):
            inner = {str(place): item for place, item in enumerate(value)}
        else:
            inner = value
        if type(inner) is dict and not _is_one_value(key):
            yield from _flattened(inner, f"{key}.")
        elif value is not None:
            yield key, value


def _is_one_value(key: str) -> bool:
    is_list_of_messages = key in ("gen_ai.prompt", "gen_ai.completion") or key.endswith(".contents")
    return not is_list_of_messages and foreign.what_it_holds(key) != "plain"


def with_types(found: dict[str, Any], wanted: tuple[str, ...]) -> dict[str, Any]:
    """Parses the attributes of the `wanted` types, where a store has turned them into text."""
    for key, value in found.items():
        if type(value) is str and TYPES.get(key) in wanted:
            with suppress(ValueError, RecursionError):
                found[key] = msgspec.json.decode(value)
    return found


def without_mlflows_quotes(found: dict[str, Any]) -> dict[str, Any]:
    """Parses the texts and numbers that MLflow's own files keep as JSON text."""
    for key, value in found.items():
        if type(value) is str and not value.startswith(("{", "[")):
            with suppress(ValueError):
                found[key] = msgspec.json.decode(value)
    return {key: value for key, value in found.items() if value is not None}
