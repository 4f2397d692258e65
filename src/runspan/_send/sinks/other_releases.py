"""Reads a record that another release wrote, leaving out what a later release has added."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from runspan._core.events.kinds import OPERATION

T = TypeVar("T")

_UNKNOWN = object()
_type_info = cache(inspect.type_info)


def convert(record: Any, wanted: type[T]) -> T | None:
    """The record as the type `wanted`, or None if a later release added its whole kind.

    It raises `ValueError` if the record is damaged.
    """
    try:
        return msgspec.convert(record, wanted)
    except msgspec.ValidationError:
        known = _known(record, _type_info(wanted))  # type: ignore[arg-type]
    return None if known is _UNKNOWN else msgspec.convert(known, wanted)


def _known(value: Any, info: inspect.Type) -> Any:
    """The value without what the type does not know, or `_UNKNOWN` if nothing is left."""
    choices = info.types if isinstance(info, inspect.UnionType) else (info,)
    structs = [choice for choice in choices if isinstance(choice, inspect.StructType)]
    if structs and isinstance(value, dict):
        return _known_struct(value, structs)
    for choice in choices:
        if isinstance(choice, inspect.LiteralType) and isinstance(value, str):
            return value if value in choice.values else _UNKNOWN
        if isinstance(choice, inspect.IntType) and isinstance(value, float):
            return int(value)  # Releases before 0.3 wrote `top_k` as a float.
        if isinstance(choice, inspect.CollectionType) and isinstance(value, list):
            items = (_known(item, choice.item_type) for item in value)
            return [item for item in items if item is not _UNKNOWN]
    return value


def _known_struct(value: dict[str, Any], choices: list[inspect.StructType]) -> Any:
    """The same for a struct. An unknown kind of scope becomes an operation."""
    tag_field = choices[0].tag_field
    kept: dict[str, Any] = {}
    struct = choices[0]
    if tag_field is not None and isinstance(tag := value.get(tag_field), str):
        by_tag = {choice.tag: choice for choice in choices}
        if tag not in by_tag and OPERATION.name in by_tag:  # Its children still need a parent.
            return {tag_field: OPERATION.name, "name": f"{tag} {value.get('name') or ''}".strip()}
        if tag not in by_tag:
            return _UNKNOWN
        struct, kept[tag_field] = by_tag[tag], tag
    for field in struct.fields:
        if field.encode_name not in value:
            continue
        known = _known(value[field.encode_name], field.type)
        if known is not _UNKNOWN:
            kept[field.encode_name] = known
        elif field.name == "outcome":  # Its default would say that all went well.
            kept[field.encode_name] = "abandoned"
        elif field.required:
            return _UNKNOWN
    return kept
