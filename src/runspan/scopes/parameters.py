"""Names the arguments of a decorated function's call."""

from __future__ import annotations

import inspect
import sys
from typing import Any


class Parameters:
    def __init__(self, function: Any) -> None:
        self._already_bound = inspect.ismethod(function)
        listed = _parameters_of(function)
        self._names = [p.name for p in listed if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in listed if p.kind == p.VAR_POSITIONAL), "args")

    def named(self, args: Any, kwargs: Any, *, bound: bool) -> dict[str, Any]:
        names = self._names[1:] if bound and not self._already_bound else self._names
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(args) > len(names):
            arguments[self._rest] = args[len(names) :]
        return arguments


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
