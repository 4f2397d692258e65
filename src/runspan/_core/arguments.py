"""Checks for set-up arguments. Each error names the argument and the right values."""

from __future__ import annotations

from collections.abc import Collection


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name}={value!r} is not one of: {', '.join(map(repr, choices))}")


def rate(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{name}={value!r} is not a number from 0 to 1")


def positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ValueError(f"{name}={value!r} is not a number above 0")


def has_method(name: str, value: object, method: str, wanted: str) -> None:
    if value is not None and not callable(getattr(value, method, None)):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
