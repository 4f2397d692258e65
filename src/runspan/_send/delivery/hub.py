"""Numbers each event, and hands it in that order to the sinks that want it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count
from time import monotonic
from typing import Any

from msgspec.structs import replace

from runspan._core import forks
from runspan._core.events import Decision, Ended, Envelope, Event
from runspan._core.events.payload import Tier
from runspan._core.events.place import Place, is_in_sample
from runspan._core.events.stream import ENVELOPE_VERSION
from runspan._core.faults import Reporter
from runspan._send.delivery import users
from runspan._send.delivery.buffered import BufferedSink, Spans
from runspan._send.delivery.channel import Channel
from runspan._send.delivery.settings import LEVELS, Settings, Sink, settings_for
from runspan._send.queue.exits import DEADLINE_S
from runspan._send.queue.ledger import Count, Ledger

Channels = tuple[Channel, ...]


class Hub:
    """Holds the channels of one `Telemetry`'s sinks, and publishes each event to them."""

    def __init__(self, tier: Tier, report: Reporter, add_to_metric: Count, spans: Spans) -> None:
        self.channels: Channels = ()
        self._tier = tier
        self._report = report
        self._add_to_metric = add_to_metric
        self._spans = spans
        self._scoped: dict[Any, Channel] = {}
        self._leaving: set[Channel] = set()
        self._ledgers: dict[str, Ledger] = {}
        self._seq = count()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._waiting: deque[tuple[Any, ...]] = deque()
        self._numbering = False

    def attach(self, sink: Sink, options: dict[str, Any]) -> Channels:
        """A channel for the sink, or one for each child of a composite."""
        found = []
        for child, settings in self._with_settings(sink, options):
            with self._lock:
                key = users.key_of(child)
                channel = next((c for c in self.channels if c.key == key), None)
                if channel is None:
                    taken = {c.ledger.name for c in self.channels}
                    names = chain([settings.name], (f"{settings.name}#{i}" for i in count(2)))
                    channel = self._channel(
                        child, settings, next(n for n in names if n not in taken)
                    )
                    self.channels += (channel,)
            found.append(channel)
        return tuple(found)

    def _with_settings(self, sink: Sink, options: dict[str, Any]) -> list[tuple[Sink, Settings]]:
        """Pairs the sink, or each child of a composite, with its checked settings."""
        pairs = [(child, settings_for(child, self._tier, options)) for child in _leaves(sink)]
        known = {channel.key for channel in self.channels}.union(self._scoped)
        for child, _ in pairs:
            if users.key_of(child) not in known and hasattr(child, "validate"):
                child.validate()
        return pairs

    def _channel(self, sink: Sink, settings: Settings, name: str) -> Channel:
        if name not in self._ledgers:
            self._ledgers[name] = Ledger(name, self._report, self._add_to_metric)
        users.acquire(sink)
        if isinstance(sink, BufferedSink):
            sink._attached(self._ledgers[name], self._spans)
        return Channel(sink, settings, self._ledgers[name])

    def remove(self, channel: Channel) -> None:
        """Detaches a sink. It still gets the events that were accepted, and is not stopped."""
        with self._lock:
            if channel in self.channels:
                self.channels = tuple(c for c in self.channels if c is not channel)
            elif self._scoped.get(channel.key) is channel and not channel.scopes:
                del self._scoped[channel.key]
            else:
                return
            self._leaving.add(channel)
        users.release(channel.sink)
        channel.retire(self._leaving.discard)

    def attach_scoped(self, sinks: Iterable[Sink], inherited: Channels) -> Channels:
        """Attaches `sinks` for one scope, and returns their channels after the `inherited` ones."""
        channels = inherited
        for child, settings in [pair for sink in sinks for pair in self._with_settings(sink, {})]:
            key = users.key_of(child)
            with self._lock:
                if all(channel.key != key for channel in self.channels + channels):
                    if key not in self._scoped:
                        self._scoped[key] = self._channel(child, settings, settings.name)
                    self._scoped[key].scopes += 1
                    channels += (self._scoped[key],)
        return channels

    def detach_scoped(self, channels: Channels) -> None:
        """Detaches a scope's channels when the scope ends, unless other scopes use them."""
        for channel in channels:
            with self._lock:
                channel.scopes -= 1
            self.remove(channel)

    def listeners(self, place: Place, scoped: Channels) -> list[Channel]:
        """The channels that get this run. A sink with its own sample rate decides for itself."""
        listening = []
        for channel in self.channels + scoped:
            rate = channel.settings.sample_rate
            if place.sampled if rate is None else is_in_sample(place.run_id, rate):
                listening.append(channel)
        return listening

    def publish(
        self, listeners: list[Channel], place: Place, event: Event, kind: str, tier: str
    ) -> None:
        """Gives the event to each of `listeners` whose tier and kinds include it."""
        level = LEVELS[tier]
        wanting = [
            channel
            for channel in listeners
            if channel.settings.level >= level
            and (channel.settings.kinds is None or kind in channel.settings.kinds)
        ]
        if wanting:
            offers: list[tuple[Channel, Envelope, Any]] = []
            with self._lock:
                # A signal handler or a finaliser may emit in the middle of this block.
                self._waiting.append((wanting, place, event, kind))
                if not self._numbering:
                    self._numbering = True
                    try:
                        while self._waiting:
                            self._number(offers, *self._waiting.popleft())
                    finally:
                        self._numbering = False
            for channel, envelope, offered in offers:
                channel.follow_up(envelope, offered)
        if place.root and type(event) is Ended:
            deadline = monotonic() + DEADLINE_S
            for channel in listeners:
                if channel.settings.flush_on != "manual":
                    channel.run_ended(deadline)

    def _number(
        self, offers: list[Any], wanting: Channels, place: Place, event: Event, kind: str
    ) -> None:
        """Puts the event in a numbered envelope, and offers that to each channel."""
        envelope = Envelope(
            version=ENVELOPE_VERSION,
            seq=next(self._seq),
            time_ns=event.time_ns or 0,
            kind=kind,
            source=place.source,
            run_id=place.run_id,
            trace_id=place.trace_id,
            span_id=place.span_id,
            event=event,
            parent_span_id=place.parent_span_id,
            scope=place.kind.name if place.kind else None,
            name=place.name,
            root=place.root,
            session=place.identity.conversation_id,
            principal=place.identity.principal,
            tenant=place.identity.tenant,
        )
        for channel in wanting:
            copy = envelope
            if type(event.payload) is Decision and channel.settings.level < LEVELS["firehose"]:
                thinned = replace(event.payload, state=None, answers=None)
                copy = replace(envelope, event=replace(event, payload=thinned))
            offers.append((channel, copy, channel.offer(copy)))

    def flush(
        self, deadline: float, channels: Channels | None = None, *, is_last: bool = False
    ) -> bool:
        """Flushes `channels`, or all, side by side. False if any failed or took too long."""
        if channels is None:
            with self._lock:
                channels = (*self.channels, *self._scoped.values(), *self._leaving)
        jobs = [channel.flush(deadline, is_last=is_last) for channel in channels]
        return sum(job.wait(deadline) for job in jobs) == len(jobs)

    def close(self, deadline: float) -> bool:
        """Drains and flushes every sink, and only then stops each."""
        with self._lock:
            attached, self.channels = self.channels, ()
            others = (*self._scoped.values(), *self._leaving)
        flushed = self.flush(deadline, attached + others, is_last=True)
        for channel in attached + others:
            channel.give_up()
        # A stuck sink has used up the time, but must not keep the sound ones from stopping.
        deadline = max(deadline, monotonic() + 0.05)
        jobs = [job for channel in attached if (job := channel.stop())]
        return all([flushed, *(job.wait(deadline) for job in jobs)])

    def ledgers(self) -> list[Ledger]:
        return list(self._ledgers.values())


def _leaves(sink: Any) -> Iterator[Sink]:
    """The sink itself, or the sinks inside a composite at any depth."""
    children = getattr(sink, "children", None)
    if isinstance(children, tuple):
        for child in children:
            yield from _leaves(child)
    else:
        yield sink
