"""Looks into the application's objects without running any of its code.

A property may send a query, and `isinstance` makes a lazy proxy load. So everything here goes by
`type(value)`, and reads only what an object has stored.
"""

from __future__ import annotations

from collections import ChainMap, UserDict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from types import GetSetDescriptorType, MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import Any

Fields = Mapping[Any, Any]
COLLECTIONS = (list, tuple, set, frozenset, deque)

# The packages whose mappings only read memory. Anyone else's might read a disk or a network.
_PLAIN_MAPPINGS = (
    "os.",
    "httpx",
    "multidict.",
    "opentelemetry.",
    "requests.",
    "sqlalchemy.engine.",
    "starlette.datastructures.",
)


def text_of(value: object) -> str | None:
    """The value as an exact `str`, if it is text."""
    if type(value) is str:
        return value
    return str.__str__(value) if issubclass(type(value), str) else None


def list_of(value: Any) -> Sequence[Any] | None:
    """The items, if the value is a list or a tuple."""
    kind = type(value)
    if kind is list or kind is tuple:
        return value  # type: ignore[no-any-return]
    return list(items_of(value)) if issubclass(kind, list | tuple) else None


def items_of(collection: Any) -> Iterable[Any]:
    """Iterates a built-in collection, without calling a subclass's own `__iter__`."""
    base: Any = next(base for base in COLLECTIONS if issubclass(type(collection), base))
    return base.__iter__(collection)  # type: ignore[no-any-return]


def declared(kind: type, name: str) -> Any:
    """Looks up a class's attribute, without running any descriptor or metaclass."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def own_attributes(value: Any) -> dict[str, Any]:
    """The object's `__dict__`, or an empty dict if reading that would run its code."""
    return _attributes_reader(type(value))(value)  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _attributes_reader(kind: type) -> Callable[[Any], dict[str, Any]]:
    descriptor = declared(kind, "__dict__")
    is_plain = type(descriptor) in (GetSetDescriptorType, MemberDescriptorType)
    return descriptor.__get__ if is_plain else lambda value: {}


def fields_of(value: Any) -> Fields | None:
    """A mapping's items, or the stored fields that a class declares. None for other objects."""
    kind: Any = type(value)
    return value if kind is dict else _reader(kind)(value)


@lru_cache(maxsize=1024)
def _reader(kind: type) -> Callable[[Any], Fields | None]:
    """The function that gives the fields of this class's instances."""
    if issubclass(kind, dict):
        return lambda value: dict(dict.items(value))
    if kind is SimpleNamespace:
        return vars
    if issubclass(kind, Mapping):
        is_plain = f"{kind.__module__}.".startswith(_PLAIN_MAPPINGS)
        return _itself if is_plain or kind in (MappingProxyType, ChainMap) else _backing_dict
    if issubclass(kind, tuple) and (names := declared(kind, "_fields")):
        return lambda value: dict(zip(names, tuple.__iter__(value), strict=False))
    if (model := declared(kind, "__pydantic_fields__")) is not None:
        return _model_reader(kind, frozenset(n for n, field in model.items() if not field.exclude))
    names = (
        declared(kind, "__dataclass_fields__")
        or declared(kind, "__struct_fields__")
        or [field.name for field in declared(kind, "__attrs_attrs__") or ()]
        or [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    )
    if type(names) is GetSetDescriptorType or type(names) is MemberDescriptorType:
        return _no_fields
    places = [(name, declared(kind, name)) for name in names if name[0] != "_"]
    return _record_reader(kind, places) if places else _no_fields


def _itself(value: Any) -> Any:
    return value


def _no_fields(value: Any) -> None:
    return None


def _backing_dict(value: Any) -> Fields | None:
    """The dict in which an application's own mapping keeps its items, if it has just one."""
    held = own_attributes(value)
    if issubclass(type(value), UserDict):
        return fields_of(held.get("data"))
    dicts = [item for item in held.values() if issubclass(type(item), dict)]
    return fields_of(dicts[0]) if len(dicts) == 1 else None


def _model_reader(kind: type, names: frozenset[str]) -> Callable[[Any], Fields]:
    """The function that gives the stored fields of a pydantic model."""
    own, extra = declared(kind, "__dict__"), declared(kind, "__pydantic_extra__")
    has_extra = type(extra) is MemberDescriptorType

    def read(value: Any) -> Fields:
        fields: dict[str, Any] = own.__get__(value) if own else {}
        if not names.issuperset(fields):
            fields = {name: item for name, item in fields.items() if name in names}
        more = extra.__get__(value) if has_extra else None
        return {**fields, **more} if more else fields

    return read


def _record_reader(kind: type, places: list[tuple[str, Any]]) -> Callable[[Any], Fields | None]:
    """The function that gives the stored fields of a dataclass or a class with slots."""
    attributes, names = _attributes_reader(kind), {name for name, _ in places}
    slots = [(name, place) for name, place in places if type(place) is MemberDescriptorType]

    def read(value: Any) -> Fields | None:
        fields = attributes(value)
        if slots or not names.issuperset(fields):
            fields = {name: item for name, item in fields.items() if name in names}
            for name, slot in slots:
                with suppress(AttributeError):
                    fields[name] = slot.__get__(value)
        return fields or None

    return read
