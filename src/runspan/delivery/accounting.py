"""Sinks that send an event well after they take it, and so say themselves what became of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from runspan.delivery.counts import Ledger
from runspan.events import Envelope
from runspan.faults import Reporter


class AccountingSink(ABC):
    name: str

    def __init__(self) -> None:
        self._own_ledger = Ledger(self.name, Reporter())

    def __call__(self, envelope: Envelope) -> None:
        self._own_ledger.emitted += 1
        self._accept(envelope, self._own_ledger)

    @abstractmethod
    def _accept(self, envelope: Envelope, ledger: Ledger) -> None:
        """Takes the event, and in time tells `ledger` that it was delivered or dropped."""

    def _lost(self, count: int) -> None:  # noqa: B027
        """Hears of events that never reached it."""


class Spans(NamedTuple):
    """What a sink may ask about the spans of the `Telemetry` that it is attached to."""

    is_open: Callable[[str], bool]  # by span id
    send: Callable[[], object]  # waits until the ended ones have been exported


class ScoreCarrier(AccountingSink):
    """It takes scores to the back end that has their spans, so they need no span of their own."""

    @abstractmethod
    def _follow(self, ledger: Ledger, spans: Spans) -> None:
        """Hears whose spans the scores of this ledger judge."""

    @abstractmethod
    def _give_up(self, ledger: Ledger) -> None:
        """The time for closing is over. What is still waiting is counted as lost."""
