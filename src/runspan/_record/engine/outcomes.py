"""What an exception means for a scope."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from runspan._core import arguments
from runspan._core.events.result import Outcome

ControlFlow = Mapping[type[BaseException], Outcome]


def checked_control_flow(given: Any) -> dict[type[BaseException], Outcome]:
    """The `control_flow` argument as a dict. It raises if that is wrong."""
    if not isinstance(given, Mapping):
        raise TypeError('control_flow must be a mapping, such as {NeedsApproval: "paused"}')
    for kind, outcome in given.items():
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise TypeError(f"control_flow: {kind!r} is not an exception class")
        choices = ("done", "paused", "cancelled", "rejected", "skipped")
        arguments.one_of(f"control_flow[{kind.__name__}]", outcome, choices)
    return dict(given)


def classify(error: BaseException, control_flow: ControlFlow) -> Outcome:
    """The outcome of a scope that this exception ends. A group needs its members to agree."""
    ancestry = type(error).__mro__
    for kind in ancestry:
        if kind in control_flow:
            return control_flow[kind]
    names = {kind.__name__ for kind in ancestry}
    if "BaseExceptionGroup" in names:
        members: Any = getattr(error, "exceptions", ())
        outcomes = {classify(member, control_flow) for member in members}
        if len(outcomes) > 1:
            outcomes.discard("cancelled")
        return outcomes.pop() if len(outcomes) == 1 else "failed"
    if isinstance(error, SystemExit):
        return "failed" if error.code else "done"
    if isinstance(error, Exception) and "CancelledError" not in names:
        return "failed"
    return "cancelled"


def is_deadline(error: BaseException) -> bool:
    return any(kind.__name__ == "TimeoutError" for kind in type(error).__mro__)
