"""Checks for set-up arguments. Each error names the argument and the right values."""

from __future__ import annotations

from collections.abc import Collection


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    """Raises `ValueError` unless the argument called `name` is one of `choices`."""
    if value not in tuple(choices):
        raise ValueError(f"{name}={value!r} is not one of: {', '.join(map(repr, choices))}")


def rate(name: str, value: object) -> None:
    """Raises `ValueError` unless the argument is a number from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{name}={value!r} is not a number from 0 to 1")


def positive(name: str, value: object) -> None:
    """Raises `ValueError` unless the argument is a number above 0."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ValueError(f"{name}={value!r} is not a number above 0")


def has_method(name: str, value: object, method: str, wanted: str) -> None:
    """Raises `TypeError` unless the argument is None or has `method`.

    `wanted` describes the right kind of value, for the message.
    """
    if value is not None and not callable(getattr(value, method, None)):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
