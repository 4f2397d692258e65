"""Sends the trace file's lines to CloudWatch Logs."""

from __future__ import annotations

import os
import re
import time
from typing import Any

from runspan._core import arguments, forks
from runspan._core.events import Envelope
from runspan._core.randomness import random_bits
from runspan._send.delivery.buffered import MAX_BUFFERED_BYTES, BufferedSink
from runspan._send.queue.items import Batching, Item, Receipt
from runspan._send.queue.ledger import Ledger, SinkError
from runspan._send.sinks import aws
from runspan._send.sinks.envelopes import to_json, without_text

MAX_REQUEST_BYTES = 1_048_576
MAX_REQUEST_EVENTS = 10_000
MAX_SPREAD_NS = 24 * 3600 * 10**9
EVENT_OVERHEAD = 26
CREATION_PAUSE_S = 60.0


class CloudWatchSink(BufferedSink):
    """Writes to a stream of `log_group`, which must exist. The stream is created if need be.

    Give a boto3 `client`, or one is made. That raises if the region or credentials are missing.
    """

    name = "cloudwatch"
    capabilities = ("events", "logs")
    _batching = Batching(
        items=MAX_REQUEST_EVENTS,
        bytes=MAX_REQUEST_BYTES,
        spread_ns=MAX_SPREAD_NS - 1,
        delay_s=0.5,
        queue_bytes=MAX_BUFFERED_BYTES,
    )

    def __init__(
        self,
        log_group: str,
        *,
        log_stream: str | None = None,
        region: str | None = None,
        endpoint_url: str | None = None,
        timeout_s: float = 5.0,
        client: Any = None,
    ) -> None:
        if not (isinstance(log_group, str) and log_group):
            raise ValueError("log_group is required: the name of a log group that exists")
        if log_stream is not None and not re.fullmatch(r"[^:*]{1,512}", log_stream):
            raise ValueError(
                f"log_stream={log_stream!r} must be 1 to 512 characters, with no : or *"
            )
        arguments.positive("timeout_s", timeout_s)
        self._group, self._named_stream = log_group, log_stream
        self._client = client or aws.client("logs", region, endpoint_url, timeout_s)
        super().__init__()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._stream = self._named_stream or f"runspan/{os.getpid()}-{random_bits(64):016x}"
        self._create_after = 0.0

    def _encode(self, envelope: Envelope) -> bytes:
        line = to_json(envelope)
        if len(line) + EVENT_OVERHEAD > MAX_REQUEST_BYTES:
            line = to_json(without_text(envelope))
        if len(line) + EVENT_OVERHEAD > MAX_REQUEST_BYTES:
            raise SinkError(f"an event of {len(line)} bytes is too large, even without content")
        return line

    def _item(self, data: bytes, envelope: Envelope, ledger: Ledger) -> Item:
        item = super()._item(data, envelope, ledger)
        item.size += EVENT_OVERHEAD
        return item

    def _send(self, batch: list[Item]) -> Receipt:
        batch = sorted(batch, key=lambda item: item.time_ns)
        events = [{"timestamp": i.time_ns // 10**6, "message": i.data.decode()} for i in batch]
        try:
            reply = self._call("put_log_events", logEvents=events)
        except aws.AwsError as error:
            if error.code != "ResourceNotFoundException":
                raise
            self._create_stream()
            reply = self._call("put_log_events", logEvents=events)
        rejected = reply.get("rejectedLogEventsInfo") or {}
        old = max(
            rejected.get(key, 0) for key in ("tooOldLogEventEndIndex", "expiredLogEventEndIndex")
        )
        new = rejected.get("tooNewLogEventStartIndex", len(batch))
        cause = "their times are outside what it accepts"
        return Receipt(refused=batch[:old] + batch[max(new, old) :], cause=cause)

    def _create_stream(self) -> None:
        advice = f"log group {self._group!r} must exist and allow logs:CreateLogStream"
        if time.monotonic() < self._create_after:
            raise SinkError(f"there is no log stream: {advice}")
        try:
            self._call("create_log_stream")
        except aws.AwsError as error:
            if error.code != "ResourceAlreadyExistsException":
                self._create_after = time.monotonic() + CREATION_PAUSE_S
                raise SinkError(f"creating the log stream gave {error.code}: {advice}") from None

    def _call(self, operation: str, **parameters: Any) -> Any:
        place = {"logGroupName": self._group, "logStreamName": self._stream}
        return aws.call(getattr(self._client, operation), **place, **parameters)


class AgentCoreSink(CloudWatchSink):
    """The same sink under AgentCore's name. Give it the log group of your agent's runtime."""

    name = "agentcore"
