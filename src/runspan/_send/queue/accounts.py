"""Finds the ledgers that count towards a `Telemetry`'s stats, on providers that it was given."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from runspan._core.faults import Reporter
from runspan._core.weak_id_map import WeakIdMap
from runspan._send.queue.ledger import Ledger

_of_providers: WeakIdMap[Ledger] = WeakIdMap()
_accounts: weakref.WeakSet[Account] = weakref.WeakSet()


def register(provider: object, ledger: Ledger) -> None:
    """Records which ledger counts the exports of a provider that runspan has made."""
    _of_providers.put(provider, ledger)


class Account:
    """The ledgers of one `Telemetry`'s providers, and of guards that lost its spans.

    `trace_ids()` gives the ids of its open and its recent traces, in hex.
    """

    def __init__(
        self,
        providers: Callable[[], Iterable[Any]],
        trace_ids: Callable[[], Collection[str]],
        report: Reporter,
    ) -> None:
        self._providers, self._trace_ids, self._report = providers, trace_ids, report
        self._guarded: dict[str, Ledger] = {}
        for ledger in self.ledgers():
            ledger.report.forward_to(report)
        _accounts.add(self)

    def ledgers(self) -> list[Ledger]:
        ours = filter(None, map(_of_providers.get, self._providers()))
        return [*ours, *self._guarded.values()]

    def _may_have_made(self, span: Any) -> bool:
        resources = (getattr(provider, "resource", None) for provider in self._providers())
        return any(resource is span.resource for resource in resources)

    def _lose(self, exporter: str, cause: str) -> None:
        if exporter not in self._guarded:
            self._guarded[exporter] = Ledger(exporter, self._report, what="spans")
        self._guarded[exporter].emitted += 1
        self._guarded[exporter].dropped(None, "refused", cause)


def lost_elsewhere(spans: Sequence[Any], exporter: str, cause: str) -> None:
    """Tells each `Telemetry` of its spans that an exporter of the user's has failed to send."""
    known = {account: account._trace_ids() for account in list(_accounts)}
    for span in spans:
        trace_id = f"{span.context.trace_id:032x}"
        owners = [account for account, trace_ids in known.items() if trace_id in trace_ids]
        for account in owners or [account for account in known if account._may_have_made(span)]:
            account._lose(exporter, cause)
