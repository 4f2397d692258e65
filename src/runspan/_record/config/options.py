"""Checks an entry's options against the parameters of the function that builds its observer."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from runspan._core.events.payload import Tier
from runspan._core.keep import Keep
from runspan._send.delivery.settings import expand_kinds

# Any observer takes these, which go to `attach`.
DELIVERY: dict[str, Any] = {
    "tier": Tier,
    "sample_rate": Annotated[float, msgspec.Meta(ge=0, le=1)],
    "kinds": list[str],
}
_SUPPLIED = ("client", "telemetry_arguments")


def checked(
    build: Callable[..., Any], given: dict[Any, Any], folder: Path, problems: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for `build` and those for `attach`. What is wrong is added to `problems`.

    A relative path is taken from `folder`.
    """
    signature = inspect.signature(build).parameters.values()
    named = {p.name: p for p in signature if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    named = {name: parameter for name, parameter in named.items() if name not in _SUPPLIED}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature)
    hints = get_type_hints(build.__init__ if inspect.isclass(build) else build, include_extras=True)
    own = {name: p.default for name, p in named.items() if p.default is not p.empty}
    delivery: dict[str, Any] = {}
    for name, value in given.items():
        if name in named or (takes_any and isinstance(name, str) and name not in DELIVERY):
            into, wanted = own, hints.get(name, Any)
        elif name in DELIVERY:
            into, wanted = delivery, DELIVERY[name]
        else:
            problems.append(f"it has no option {name!r:.60}; it has: {', '.join(named | DELIVERY)}")
            continue
        try:
            into[name] = _converted(value, wanted)
            if into is delivery and name == "kinds":
                expand_kinds(value)
        except ValueError as error:
            problems.append(f"option {name!r}: {error}")
    problems += [
        f"it needs the option {name!r}" for name in named.keys() - own.keys() - given.keys()
    ]
    paths = {k: folder / os.path.expanduser(v) for k, v in own.items() if isinstance(v, Path)}
    return own | paths, delivery


def _converted(value: Any, wanted: Any) -> Any:
    if get_origin(wanted) is Literal and value not in get_args(wanted):
        raise ValueError(f"it must be one of: {', '.join(map(str, get_args(wanted)))}")
    if Path in (wanted, *get_args(wanted)):
        if (value is None or value is False) and wanted is not Path:  # TOML has no null.
            return None
        if not (isinstance(value, str) and value.strip() and "\0" not in value):
            raise ValueError("it must be the path of a file")
        return Path(value)
    if Keep in get_args(wanted) and value is not None:
        return _keep(value)
    return msgspec.convert(value, wanted)


def _keep(value: Any) -> Keep:
    """A share alone, or the arguments of `Keep` by name."""
    try:
        return Keep(**value) if isinstance(value, dict) else Keep(value)
    except TypeError:
        names = ", ".join(each.name for each in fields(Keep))
        raise ValueError(f"it needs share, and takes only: {names}") from None


def why_unwritable(path: Path) -> str | None:
    """The reason that the file cannot be written, or None if it can."""
    if path.is_dir():
        return "it is a folder"
    existing = next(place for place in (path, *path.parents) if os.path.exists(place))
    if existing != path and not existing.is_dir():
        return f"{existing} is not a folder"
    return None if os.access(existing, os.W_OK) else "permission is denied"
