"""Checks runspan's spans against its own rules: true outcomes, and totals that add up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from opentelemetry.trace import StatusCode

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import TOTALS
from runspan._core.events import Usage
from runspan._core.events.kinds import Kind
from runspan._core.events.usage import has_tokens, summed
from runspan._core.spans import Attributes, attributes_of, is_ours
from runspan._read.evaluators.consumers import Found
from runspan._read.evaluators.problems import Fault
from runspan._read.traces.tree import Branch


@dataclass
class _Beneath:
    """The tokens of the spans beneath one span, and whether a call there has none."""

    usage: Usage | None = None
    lacks_a_call: bool = False


def faults(branches: list[Branch]) -> Found:
    sums = {branch: _Beneath() for branch in branches}
    for branch in reversed(branches):
        span, beneath = branch.span, sums[branch]
        attributes = attributes_of(span)
        kind, own = foreign.kind_of(attributes), foreign.usage_of(attributes)
        if kind is not None and is_ours(span):
            is_error = span.status.status_code is StatusCode.ERROR
            found = (
                *_of_outcome(kind, attributes, is_error=is_error),
                *_of_tokens(attributes, own),
                *(_of_total(attributes, beneath) if kind.totals else ()),
            )
            yield from ((span, fault) for fault in found)
        if branch.parent is not None and _ended_inside_its_parent(branch):
            above, spent = sums[branch.parent], beneath.usage or own
            above.usage = summed(above.usage, spent)
            above.lacks_a_call |= own is None and beneath.lacks_a_call
            above.lacks_a_call |= spent is None and _is_unknown_call(kind, attributes)


def _ended_inside_its_parent(branch: Branch) -> bool:
    """Whether the span ended by its parent's end, and so counts in its total."""
    parent_end = branch.parent.span.end_time if branch.parent else None
    return (branch.span.end_time or 0) <= (parent_end or 0)


def _is_unknown_call(kind: Kind | None, attributes: Attributes) -> bool:
    accounted = n.RUNSPAN_RESPONSE_CACHED in attributes or TOTALS["input"] in attributes
    return kind is not None and kind.model_call and not accounted


def _of_outcome(kind: Kind, attributes: Attributes, *, is_error: bool) -> Iterator[Fault]:
    outcome = attributes.get(n.RUNSPAN_OUTCOME)
    if outcome not in kind.outcomes:
        message = f"a {kind.name} cannot end as {outcome}"
        yield Fault("untrue_outcome", message, f"end it as one of: {sorted(kind.outcomes)}")
    elif not (outcome == "failed") == is_error == (n.ERROR_TYPE in attributes):
        message = f"it is {outcome}, and its status or error.type says otherwise"
        yield Fault("untrue_outcome", message, "record a failure with error=")


def _of_tokens(attributes: Attributes, usage: Usage | None) -> Iterator[Fault]:
    if usage is None or not has_tokens(usage):
        return
    if attributes.get(n.RUNSPAN_RESPONSE_CACHED):
        message = "its reply came from a cache, yet it bills tokens"
        yield Fault("cached_with_tokens", message, "record no usage with cached=True")
    if not (usage.input or usage.output):
        message = "it states no tokens at all, which means that they are unknown"
        yield Fault("unknown_as_zero", message, "leave out what is unknown")
    if usage.input is not None and (usage.cache_read or 0) + (usage.cache_write or 0) > usage.input:
        message = "its cache parts are more than its input"
        yield Fault("parts_exceed_whole", message, "count cached tokens in the input too")


def _of_total(attributes: Attributes, beneath: _Beneath) -> Iterator[Fault]:
    if attributes.get(n.RUNSPAN_USAGE_COMPLETE) is False:
        return
    excess = 0
    for side in ("input", "output"):
        stated = foreign.number(attributes, [TOTALS[side]]) or 0
        counted = getattr(beneath.usage, side, None) or 0
        excess += stated - counted
        if stated < counted:
            message = f"its total has {stated} {side} tokens, and the spans beneath have {counted}"
            yield Fault("wrong_total", message, "start each model call beneath its scope")
    if beneath.lacks_a_call and excess <= 0:
        message = "a model call beneath it has no usage, and its total does not say so"
        yield Fault("wrong_total", message, f"set {n.RUNSPAN_USAGE_COMPLETE} to false")
