"""What an exception means for a scope, and which outcomes each kind of scope can have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from runspan import arguments
from runspan.events.scopes import Outcome
from runspan.events.stream import SCOPE_KINDS

ControlFlow = Mapping[type[BaseException], Outcome]

_KINDS_WITH = {
    "skipped": {"task"},
    "rejected": {"workflow", "task", "tool"},
    "paused": set(SCOPE_KINDS) - {"chat", "operation"},
}
_FAILURE_FIELDS = ("reason", "error_type", "error_message", "stacktrace")


def checked_control_flow(given: Any) -> dict[type[BaseException], Outcome]:
    if not isinstance(given, Mapping):
        raise TypeError('control_flow must be a mapping, such as {NeedsApproval: "paused"}')
    for kind, outcome in given.items():
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise TypeError(f"control_flow: {kind!r} is not an exception class")
        choices = ("done", "paused", "cancelled", "rejected", "skipped")
        arguments.one_of(f"control_flow[{kind.__name__}]", outcome, choices)
    return dict(given)


def classify(error: BaseException, control_flow: ControlFlow) -> Outcome:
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
    return (
        "failed" if isinstance(error, Exception) and "CancelledError" not in names else "cancelled"
    )


def is_deadline(error: BaseException) -> bool:
    return any(kind.__name__ == "TimeoutError" for kind in type(error).__mro__)


def fits(outcome: str, kind: str) -> bool:
    return outcome not in _KINDS_WITH or kind in _KINDS_WITH[outcome]


def forget_failure(recorded: dict[str, Any]) -> None:
    for field in _FAILURE_FIELDS:
        recorded.pop(field, None)


def settle(kind: str, recorded: dict[str, Any]) -> None:
    """Leaves one outcome, with a reason and a type if it is a failure, and neither otherwise."""
    failing = "reason" in recorded or "error_type" in recorded
    outcome = recorded.setdefault("outcome", "failed" if failing else "done")
    if outcome == "failed":
        reason = recorded.setdefault("reason", "error")
        recorded.setdefault("error_type", "_OTHER" if reason == "error" else reason)
    elif outcome != "done" or failing or "error_message" in recorded:
        forget_failure(recorded)
        if not fits(outcome, kind):
            recorded["outcome"] = "cancelled"
