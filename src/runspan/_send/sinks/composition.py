"""Sinks made of other callables."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from runspan._core.events import Envelope
from runspan._send.delivery.settings import Sink, expand_kinds, is_async


class Composite:
    """Several sinks as one. The hub attaches each child alone, so one's failure is its own."""

    def __init__(self, children: tuple[Sink, ...]) -> None:
        self.children = children
        found = (c for child in children for c in getattr(child, "capabilities", ("events",)))
        self.capabilities = tuple(dict.fromkeys(found))

    def __call__(self, envelope: Envelope) -> None:
        failures = []
        for child in self.children:
            try:
                child(envelope)
            except Exception as error:
                failures.append(error)
        if failures:
            raise failures[0]


def compose(*sinks: Sink) -> Sink:
    """One sink that stands for several. Each keeps its own queue, filter and counts."""
    for sink in sinks:
        if not callable(sink):
            raise TypeError(f"a sink must be callable with one event, not {type(sink).__name__}")
    return Composite(sinks)


class _Handlers:
    """The sink that `handlers` returns."""

    name = "handlers"

    def __init__(self, by_kind: Mapping[str, Sink]) -> None:
        widest_first = sorted(by_kind, key=lambda name: -len(expand_kinds(name)))
        self._by_kind = {k: by_kind[name] for name in widest_first for k in expand_kinds(name)}
        self.kinds = tuple(self._by_kind)
        self.detach = "forget" if any(map(is_async, by_kind.values())) else "inline"

    def __call__(self, envelope: Envelope) -> object:
        handler = self._by_kind.get(envelope.kind)
        return handler and handler(envelope)


def handlers(by_kind: Mapping[str, Callable[[Envelope], object]]) -> Sink:
    """A sink from functions keyed by kind, such as "tool.ended", "tool", "ended" or "score".

    Where two keys cover an event, the narrower one gets it.
    """
    for kind, handler in by_kind.items():
        if not callable(handler):
            raise TypeError(f"the handler for {kind!r} is not callable")
    return _Handlers(by_kind)
