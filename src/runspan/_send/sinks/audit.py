"""A tamper-evident record of runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from time import time_ns
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from runspan._core import arguments, forks
from runspan._core.events import Envelope
from runspan._core.events.stream import ENVELOPE_VERSION
from runspan._core.lines import Record
from runspan._send.delivery.buffered import TO_A_FILE, BufferedSink
from runspan._send.queue.items import Item
from runspan._send.sinks import chain
from runspan._send.sinks.appending import StrPath
from runspan._send.sinks.chain_stores import FileStore, MemoryStore
from runspan._send.sinks.envelopes import to_json, without_text
from runspan._version import __version__

_Entry = tuple[int, str, Record, Record]


class AuditLog(BufferedSink):
    """Chains every event by hash, in memory or appended to `path`. It is never sampled.

    A "bounded" `payload` has sizes, key names and types in place of content. A "verbatim" one
    keeps what passed the gate, which can never be scrubbed afterwards.
    """

    name = "audit"
    sample_rate = 1.0
    never_sampled = True
    _batching = replace(TO_A_FILE, items=100, bytes=2**20)  # Its records are large while chained.

    def __init__(
        self,
        path: StrPath | None = None,
        *,
        payload: Literal["bounded", "verbatim"] = "bounded",
        chunks: bool = False,
    ) -> None:
        arguments.one_of("payload", payload, ("bounded", "verbatim"))
        # This fails with no extra, and loads a codec that a fork could otherwise catch half loaded.
        chain.hash_of({"seq": 0})
        self.tier = "firehose" if chunks else "standard"
        self._payload = payload
        self._store = MemoryStore() if path is None else FileStore(path)
        self._segment = chain.Head()
        super().__init__()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._noted_losses = self._losses
        self._chaining = threading.RLock()

    def bundle(self) -> dict[str, Any]:
        """A copy of the records since the last `drain`, with what `verify` needs."""
        return self._bundle(forget=False)

    def drain(self) -> dict[str, Any]:
        """Returns what `bundle` would, and makes the next bundle start where this one ends."""
        return self._bundle(forget=True)

    def _bundle(self, forget: bool) -> dict[str, Any]:
        self.flush()
        with self._chaining:
            start = self._segment
            records = self._store.since(start.seq, forget)
            end = chain.after(records[-1]) if records else start
            if forget:
                self._segment = end
        place = {"chain_head": start.hash, "first_seq": start.seq, "record_count": len(records)}
        return {"header": chain.SCHEME | place, "records": records, "final_hash": end.hash}

    def _encode(self, envelope: Envelope) -> bytes:
        return to_json(envelope if self._payload == "verbatim" else without_text(envelope))

    def _send(self, batch: list[Item]) -> None:
        """Chains the batch onto the log, after a "gap" record if events have been lost."""
        with self._chaining, self._store.tail() as head:
            missed, records = self._losses - self._noted_losses, []
            entries: list[_Entry] = [(time_ns(), "gap", {"count": missed}, {})] if missed else []
            for entry in entries + [entry for item in batch for entry in self._entries(item)]:
                records.append(chain.link(head, *entry))
                head = chain.after(records[-1])
            self._store.append(records)
        self._noted_losses += missed

    def _entries(self, item: Item) -> Iterator[_Entry]:
        """The log's entries for one event. A run's start is preceded by a "genesis" entry."""
        meta = msgspec.json.decode(item.data)
        event, kind, time = meta.pop("event"), meta.pop("kind"), meta.pop("time_ns")
        if meta.get("root") and event["type"] == "started":
            genesis = {
                "run_id": item.run_id,
                "agent": meta.get("name"),
                "versions": {"runspan": __version__, "envelope": ENVELOPE_VERSION},
                "payload_mode": self._payload,
            }
            yield time, "genesis", genesis, meta
        yield time, kind, event, meta

    def _close(self) -> None:
        try:
            if self._losses > self._noted_losses:
                self._send([])
        finally:
            self._store.close()
