"""What an outbox holds, and what a destination answers when it is given some of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from runspan._send.queue.ledger import Ledger, SinkError

# A request that has been sent is awaited for this many time-outs, since a receiver that is only
# slow would store it twice if it were sent again.
ANSWER_TIMEOUTS = 6
OVERHEAD_BYTES = 320  # what Python spends on a waiting item, beside its data
# A file's writer shares the interpreter with the application, which can leave it behind.
ROOM_WAIT_FOR_A_FILE_S = 0.5


class Item(msgspec.Struct, eq=False, gc=False):
    """One span, score, log record, metric or event. `size` is its bytes in a request."""

    data: Any
    size: int
    ledger: Ledger
    run_id: str | None = None
    group: Any = None  # what it shares with others in a request, such as its resource
    time_ns: int = 0
    weight: int = 0  # its share of a limit that is neither bytes nor items, such as attributes
    number: int = 0
    is_settled: bool = False


class Batching(msgspec.Struct, frozen=True, kw_only=True):
    """The limits of one request, and of the queue. None is no limit."""

    items: int = 2048
    bytes: int = 4 * 2**20
    weight: int | None = None
    spread_ns: int | None = None
    delay_s: float = 0.25  # how long items gather before they are sent
    queue_bytes: int = 64 * 2**20
    queue_items: int | None = None
    room_wait_s: float = 0.0  # how long a full queue waits for a batch to leave, before it drops


class Receipt(msgspec.Struct, frozen=True, kw_only=True):
    """The items of a batch that were not accepted, and why.

    Those in `retry_later` are tried again for a while. No flush waits for those in `not_sent`.
    """

    refused: Sequence[Item] = ()
    retry_later: Sequence[Item] = ()
    not_sent: Sequence[Item] = ()
    cause: str = "they were refused"


class Refused(SinkError):
    """The destination will never take this batch. `status` is its HTTP status, if it gave one."""

    def __init__(self, cause: str, *, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class TooLarge(Refused):
    """The request is too large, so the destination may take the batch in parts."""


class Unavailable(SinkError):
    """The destination may take the batch later. `retry_after_s` is the wait that it asked for."""

    def __init__(self, cause: str, *, retry_after_s: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s


class Unanswered(Unavailable):
    """The destination gave no answer to the request, so a smaller one may do better."""


class TimedOut(Unanswered):
    """The wait for an answer ran out."""


# Sends one batch. None says that all was accepted, and any other exception counts as `Refused`.
Send = Callable[[list[Item]], Receipt | None]
