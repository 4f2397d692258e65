"""The labels that the user wants on metrics, each with a cap on its distinct values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import Attributes
from runspan._core.events.place import Place
from runspan._core.faults import Reporter
from runspan._core.texts import as_text

MOST_VALUES = 500
OTHER = "_OTHER"

_RESERVED = ("gen_ai.", "runspan.", "server.", "error.")


class MetricLabels:
    """Reads the labels that `metric_labels=` names from each scope."""

    def __init__(self, names: Any, report: Reporter) -> None:
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise TypeError('metric_labels must be a list of names, such as ["tenant", "plan"]')
        self._names = tuple(names)
        for name in self._names:
            if not isinstance(name, str) or not name or name.startswith(_RESERVED):
                raise ValueError(f'metric_labels: {name!r} is not "tenant" or a label of your own')
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._report = report

    def of(self, place: Place) -> Attributes:
        """The wanted labels of the scope at `place`."""
        found: Attributes = {}
        for name in self._names:
            value = place.identity.tenant if name == "tenant" else (place.labels or {}).get(name)
            if value is not None:
                key = n.RUNSPAN_TENANT_ID if name == "tenant" else name
                found[key] = self.capped(name, as_text(value))
        return found

    def capped(self, name: str, value: str) -> str:
        """The value, or `OTHER` once the label has had too many distinct values."""
        seen = self._seen[name]
        if value in seen or len(seen) < MOST_VALUES:
            seen.add(value)
            return value
        if OTHER not in seen:
            seen.add(OTHER)
            message = "the metric label %r has over %d values; new ones count as %s"
            self._report(message, name, MOST_VALUES, OTHER)
        return OTHER
