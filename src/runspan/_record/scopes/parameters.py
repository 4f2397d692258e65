"""Names the arguments of a call, and tells those that a framework injects."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any, get_args, get_origin

from runspan._core.wire import frameworks

_PLAIN = frozenset({str, int, float, bool, dict, list, type(None)})


class Parameters:
    """The parameters of one function, by which the arguments of its calls are named."""

    def __init__(self, function: Any) -> None:
        self._already_bound = inspect.ismethod(function)
        listed = _parameters_of(function)
        self._names = [p.name for p in listed if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in listed if p.kind == p.VAR_POSITIONAL), "args")
        space = getattr(inspect.unwrap(getattr(function, "__func__", function)), "__globals__", {})
        self._injected = [p.name for p in listed if _is_injected(p.annotation, space)]

    def all(self, args: Any, kwargs: Any, *, bound: bool) -> dict[str, Any]:
        """A call's arguments by name. `bound` says that the instance is not among `args`."""
        names = self._names[1:] if bound and not self._already_bound else self._names
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(args) > len(names):
            arguments[self._rest] = args[len(names) :]
        return arguments

    def from_caller(self, args: Any, kwargs: Any, *, bound: bool) -> dict[str, Any]:
        """The same, without the arguments that a framework injects, such as a context."""
        arguments = self.all(args, kwargs, bound=bound)
        for name in self._injected:
            arguments.pop(name, None)
        if not _PLAIN.issuperset(map(type, arguments.values())):
            return {k: v for k, v in arguments.items() if frameworks.carrier(v) != "context"}
        return arguments


def _is_injected(annotation: Any, space: Mapping[str, Any], depth: int = 0) -> bool:
    """Whether the annotation marks a parameter that a framework fills in.

    An annotation in text is not evaluated. Each name in it is looked up in `space`, or else matched
    by its spelling.
    """
    if depth > 4:
        return False
    if isinstance(annotation, str):
        names = re.findall(r"(?<![\w'\"])[A-Za-z_]\w*", annotation)
        return any(
            _is_injected(space[name], space, depth + 1)
            if not isinstance(space.get(name, ""), str)
            else name in frameworks.INJECTED
            for name in names
        )
    origin = get_origin(annotation)
    if origin is not None:
        marks = (mark for mark in (origin, *get_args(annotation)) if not isinstance(mark, str))
        return any(_is_injected(mark, space, depth + 1) for mark in marks)
    return frameworks.is_injected(annotation if isinstance(annotation, type) else type(annotation))


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    if isinstance(function, classmethod | staticmethod):
        function = function.__func__
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # Annotations are lazy there, and may name what is undefined.
        import annotationlib

        options["annotation_format"] = annotationlib.Format.STRING
    try:
        return list(inspect.signature(function, **options).parameters.values())
    except (TypeError, ValueError):
        return []
