"""Works out a judge's version, so that a judge that was corrected is asked again."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

_CONSTANTS = (str, bytes, int, float, type(None), Enum)
_DEEPEST = 4

# A judge may count its calls or keep its answers, so its settings are read only at first sight.
_first_settings: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def version_of(judge: object) -> str:
    """A digest of the judge's code, the helpers and constants in its module, and its settings."""
    functions = _functions_of(judge)
    described = [_settings_of(judge, functions)]
    for function in functions:
        described.append(_described(function.__code__))
        described += [_described(each) for each in _constants_of(function) if _is_fixed(each)]
    return blake2b(ascii(described).encode(), digest_size=6).hexdigest()


def _functions_of(judge: object) -> list[FunctionType]:
    """The judge's own functions, and those of the same module that they use."""
    found = list(_entry_points(judge))
    for function in found:  # The list grows as it is read.
        used = [function.__globals__.get(name) for name in _names_in(function.__code__)]
        helpers = [each for each in used if _is_from(function.__module__, each)]
        for helper in (*helpers, *_closure_of(function)):
            found += [each for each in _entry_points(helper) if each not in found]
    return found


def _is_from(module: str, value: object) -> bool:
    return callable(value) and getattr(value, "__module__", None) == module


def _entry_points(judge: object) -> Iterator[FunctionType]:
    """The Python functions behind a callable. For an object, those are its class's methods."""
    if not callable(judge) or getattr(judge, "_sends_spans", False):
        return  # A remote evaluator is not changed by a new release of its client.
    if isinstance(judge, partial):
        yield from _entry_points(judge.func)
    elif isinstance(judge, MethodType):
        yield from _entry_points(judge.__func__)
        yield from filter(inspect.isfunction, vars(type(judge.__self__)).values())
    elif isinstance(judge, FunctionType):
        yield judge
    else:
        owner = judge if isinstance(judge, type) else type(judge)
        members = (inspect.getattr_static(owner, "__call__", None), *vars(owner).values())
        yield from filter(inspect.isfunction, members)
    if isinstance(wrapped := getattr(judge, "__wrapped__", None), FunctionType):
        yield wrapped


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _closure_of(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def _constants_of(function: FunctionType) -> list[Any]:
    """The globals that the function uses, if they are named as constants or hold text."""
    used = {name: function.__globals__.get(name) for name in _names_in(function.__code__)}
    return [
        value
        for name, value in used.items()
        if name.isupper() or (isinstance(value, str) and not name.startswith("__"))
    ]


def _is_fixed(value: object) -> bool:
    return isinstance(value, (*_CONSTANTS, tuple, frozenset, re.Pattern))


def _settings_of(judge: Any, functions: list[FunctionType]) -> str:
    """What tells two judges with the same code apart, such as an object's attributes."""
    with suppress(KeyError, TypeError):
        return _first_settings[judge]
    settings: list[Any] = []
    owner = judge
    if isinstance(owner, partial):
        settings += [owner.args, owner.keywords]
        owner = owner.func
    owner = getattr(owner, "__self__", owner)
    if not getattr(owner, "_sends_spans", False):
        slots = {name: getattr(owner, name, None) for name in getattr(owner, "__slots__", ())}
        settings += [slots, getattr(owner, "__dict__", None)]
    for function in functions:
        settings += [function.__defaults__, function.__kwdefaults__]
        settings += [each for each in _closure_of(function) if _is_fixed(each)]
        settings += [each for each in _constants_of(function) if not _is_fixed(each)]
    described = _described(settings)
    with suppress(TypeError):  # It cannot be hashed, or weakly referred to.
        _first_settings[judge] = described
    return described


def _described(value: Any, depth: int = 0) -> str:
    """Text that is the same for an equal value in any process. Other objects give their type."""
    if isinstance(value, _CONSTANTS):
        return repr(value)
    if isinstance(value, re.Pattern):
        return repr((value.pattern, value.flags))
    if isinstance(value, CodeType):
        return repr((value.co_code, value.co_names, _described(value.co_consts)))
    if depth < _DEEPEST and isinstance(value, Mapping):
        return _described(list(value.items()), depth)
    if depth < _DEEPEST and isinstance(value, list | tuple | set | frozenset):
        items = [_described(item, depth + 1) for item in value]
        return ",".join(items if isinstance(value, list | tuple) else sorted(items))
    return type(value).__name__
