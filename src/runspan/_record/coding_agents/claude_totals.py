"""The running totals that Claude Code's stream reports in each `result` record."""

from __future__ import annotations

from functools import reduce

from runspan._core.events import Usage
from runspan._core.events.usage import beyond, larger, summed
from runspan._core.lines import Record
from runspan._record.coding_agents.claude import Messages
from runspan._record.coding_agents.records import amount, inner

_API_NAMES = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
}

_COST = ""  # in place of a model's name

_Parts = list[tuple[str | None, Usage]]


class Totals:
    """Adds up a stream's running totals, which start from zero again when a session is resumed."""

    def __init__(self, messages: Messages) -> None:
        self.may_restart = False
        self._messages = messages
        self._before_restarts: _Parts = []
        self._latest: _Parts = []
        self._seen_then = 0
        self._before: dict[str | None, Usage] = {}
        self._running: dict[str | None, Usage] = {}

    def from_now(self) -> Totals:
        """Totals for the process's next run, which leave out what it has reported so far."""
        later = Totals(self._messages)
        later._before = self._running
        later._running = self._running
        return later

    def update(self, result: Record, seen: int) -> None:
        """Takes a `result` record. `seen` is the input of all calls that had a record."""
        counts: dict[str | None, Record] = {
            model: {name: inner(given).get(key) for key, name in _API_NAMES.items()}
            for model, given in inner(result, "modelUsage").items()
        }
        counts = counts or {None: inner(result, "usage")}
        usages = ((model, self._messages.usage_of(given)) for model, given in counts.items())
        latest: _Parts = [(m, used) for m, used in usages if used and (used.input or used.output)]
        if (cost := amount(result.get("total_cost_usd"))) is not None and (cost or latest):
            latest.append((_COST, Usage(cost=cost)))
        self._running = {model: usage for model, usage in latest if model is not None}
        latest = [(model, _since(self._before.get(model), usage)) for model, usage in latest]
        if self.may_restart and _input(latest) < _input(self._latest) + seen - self._seen_then:
            self._before_restarts += self._latest
        self._latest, self._seen_then, self.may_restart = latest, seen, False

    def by_model(self) -> list[tuple[str, Usage]]:
        return [(model, usage) for model, usage in self._before_restarts + self._latest if model]

    def whole(self) -> Usage | None:
        return reduce(summed, (usage for _, usage in self._before_restarts + self._latest), None)


def _input(parts: _Parts) -> int:
    return sum(usage.input or 0 for _, usage in parts)


def _since(before: Usage | None, now: Usage) -> Usage:
    """What a running total has gained. One that has fallen was restarted, and counts whole."""
    if before is None or larger(before, now) != now:
        return now
    return beyond(now, before) or Usage()
