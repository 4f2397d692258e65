"""Makes one span of a model call that a framework, a router and a client all describe.

The one nearest to the provider is believed: the client that reads the reply, then a router such as
LiteLLM, then the framework. What the application records on a chat of its own beats them all. If
another library has a span of the same call, that span states the tokens and ours does not.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from runspan._core.conventions import foreign
from runspan._core.events import Billing, ModelUsage, Result, Usage
from runspan._core.events.usage import billed_together, excess, sum_of, summed
from runspan._record.engine.drafts import Drafts
from runspan._record.engine.endings import may_be_in_finaliser
from runspan._record.engine.nodes import Node
from runspan._record.mapping.metrics import Metrics, model_labels

_CHUNKS_PER_RECORDING = 256

_sending: ContextVar[Claim | None] = ContextVar("runspan sending", default=None)


# The model call that a framework has last made current in this task. Another tracer may restore an
# earlier context of OpenTelemetry's before the call's request is sent.
last_entered: ContextVar[Callable[[], Any]] = ContextVar("runspan call", default=lambda: None)


def may_join(current: Node | None, kind: str) -> bool:
    """Whether a client's request fills in the current scope, and makes no span of its own."""
    return current is not None and current.kind.name == kind


class Claim:
    """One client's request on a model call, which is being sent until `release`.

    It is `superseded` if another client claims the same call while it is being sent.
    """

    __slots__ = ("_outer", "is_first", "superseded")

    def __init__(self, node: Node | None, *, joins: bool) -> None:
        self.superseded = False
        self.is_first = node is None or not node.draft.requests
        self._outer = _sending.get()
        _sending.set(self)
        if node is None:
            return
        node.draft.requests += 1
        if joins and node.integration is not None:  # A request shows that it was not cached.
            node.draft.from_reply |= {"cached"}
        if joins and self._outer is not None:
            self._outer.superseded = True

    def release(self) -> None:
        if _sending.get() is self:
            _sending.set(self._outer)


def witness(drafts: Drafts, node: Node, fields: dict[str, Any]) -> None:
    """Records what a provider's own reply says. The usage of several replies adds up."""
    draft, is_users = node.draft, node.place.source == "scope"
    if "usage" in fields and (is_users or "usage" in draft.from_reply):
        fields["usage"] = summed(draft.result.usage, fields["usage"])
        if earlier_model := _share_of_earlier_model(draft.result, fields.get("response_model")):
            fields["billing"] = billed_together(earlier_model, fields.get("billing") or Billing())
    if "billing" in fields and draft.result.billing is not None:
        fields["billing"] = billed_together(draft.result.billing, fields["billing"])
    earlier, draft.from_reply = draft.from_reply, frozenset()
    drafts.record(node, fields)
    if not is_users:
        draft.from_reply = earlier.union(fields, ["cost_source"] if "usage" in fields else ())


def _share_of_earlier_model(so_far: Result, model: str | None) -> Billing | None:
    """What an earlier model spent on this call, such as one that a fallback replaced."""
    if not (model and so_far.response_model) or model == so_far.response_model:
        return None
    listed = (so_far.billing and so_far.billing.other_models) or ()
    own = excess(so_far.usage, sum_of(each.usage for each in listed))
    return Billing(other_models=(ModelUsage(so_far.response_model, own),)) if own else None


def time_chunks(node: Node, metrics: Metrics, times_ns: Sequence[int], *, by_client: bool) -> None:
    """Notes when chunks of a stream came. Once a client reports them, others are ignored."""
    draft = node.draft
    if node.ended or not node.kind.generates or (draft.timed_by_client and not by_client):
        return
    if not draft.chunk_times_ns:
        waited_s = max(times_ns[0] - node.start_ns, 0) / 1e9
        draft.result = replace(draft.result, time_to_first_chunk=waited_s)
        draft.chunk_times_ns = []
        draft.chunk_labels = model_labels(node.kind, node.started, draft.result)
        if by_client and node.integration is not None:
            draft.from_reply |= {"time_to_first_chunk"}
    draft.timed_by_client = by_client
    draft.chunk_times_ns += times_ns
    if len(draft.chunk_times_ns) > _CHUNKS_PER_RECORDING and not may_be_in_finaliser():
        record_chunk_gaps(node, metrics)


def record_chunk_gaps(node: Node, metrics: Metrics) -> None:
    """Gives the times between the chunks to the metrics, and keeps only the last chunk's time."""
    draft = node.draft
    times_ns = draft.chunk_times_ns or []
    draft.chunk_times_ns = times_ns[-1:]
    if metrics.wanted and len(times_ns) > 1:
        gaps_s = [abs(after - before) / 1e9 for before, after in pairwise(times_ns)]
        metrics.chunks(gaps_s, draft.chunk_labels or {})


def meet_foreign_span(node: Node, attributes: Mapping[str, Any] | None) -> None:
    """Leaves the tokens to another library's model call directly above or beneath ours."""
    if attributes and foreign.is_model_call(attributes) and not foreign.is_ours(attributes):
        node.draft.result = replace(node.draft.result, counted_elsewhere=True)


def settle_foreign_span(drafts: Drafts, node: Node, usage: Usage | None) -> None:
    """Decides at the end of that span which of the two states the tokens."""
    known = node.draft.result.usage
    drafts.record(node, {"counted_elsewhere": bool(usage), "usage": known or usage})
    if known is None and usage is not None and usage.cost is not None:
        drafts.record(node, {"cost_source": "estimated"})
