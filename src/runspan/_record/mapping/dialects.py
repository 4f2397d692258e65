"""Finds the dialect in which a profile has spans written."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any, cast

from runspan._core import arguments
from runspan._core.conventions.profiles import (
    BACKENDS,
    DIALECTS,
    PROFILES,
    Dialect,
    EndingSpan,
    Profile,
)


def dialect_of(profile: str | Profile, argument: str) -> Dialect:
    """The dialect for a profile's name or for a user's `Profile`.

    `argument` says where the profile came from, for the message if it is wrong.
    """
    if profile in BACKENDS:
        return cast(Dialect, importlib.import_module(f"runspan._send.backends.{profile}").dialect())
    if not isinstance(profile, Profile):
        arguments.one_of(argument, profile, PROFILES)
        return DIALECTS[profile]
    if (extra := profile.extra_attributes) is None:
        return Dialect()

    def add(span: EndingSpan) -> Mapping[str, Any]:
        more = extra(span.attributes) or {}
        return {key: value for key, value in more.items() if key not in span.attributes}

    return Dialect(adapt=add, is_users=True)
