"""Wraps other code's functions, in a way that can be undone."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import wrapt

# It takes the wrapped function, the instance if there is one, and the call's args and kwargs.
Wrapper = Callable[[Any, Any, Any, Any], Any]


def patch(owner: object, name: str, wrapper: Wrapper) -> Callable[[], None]:
    """Wraps a module's function or a class's method, and returns the function that undoes that.

    An inherited method is wrapped for `owner` and its subclasses alone. If another library has
    wrapped ours by the time of the undoing, ours goes idle instead.
    """
    original = inspect.getattr_static(owner, name)
    is_inherited, is_active = name not in vars(owner), True
    patched = wrapt.FunctionWrapper(original, wrapper, lambda: is_active)

    def undo() -> None:
        nonlocal is_active
        is_active = False
        if vars(owner).get(name) is not patched:
            return
        if is_inherited:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    setattr(owner, name, patched)
    return undo
