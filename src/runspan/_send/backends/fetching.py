"""Reads a back end's JSON API, with retries and paging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone
from itertools import count, islice
from time import sleep
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from runspan._core.faults import logger
from runspan._core.lines import Record
from runspan._send.otlp.addresses import public
from runspan._send.queue.items import Refused, TimedOut, Unavailable

if TYPE_CHECKING:
    from runspan._send.otlp.http import Client

T = TypeVar("T")

# A back end gives records, and says in words what it could not give.
Fetched = Iterator[Record | str]


_TRIES = 4
_TRIES_IF_ASKED_TO_WAIT = 20
_FIRST_WAIT_S = 0.25
_WAIT_WORTH_SAYING_S = 5


class SourceError(OSError):
    """A back end could not be read. The message has its address."""

    status: int | None = None  # of the reply, if the server refused


class Api:
    """One server's JSON API. Every method raises `SourceError` if the server cannot be read.

    A reply of 404 gives an empty record. If `must_exist` describes what was asked for, such as
    "project 'shop'", a 404 raises too.
    """

    def __init__(self, client: Client, url: str) -> None:
        self.address = public(url)
        self._client, self._url = client, url

    def get(self, path: str, query: Record | None = None, *, must_exist: str = "") -> Record:
        return next(iter(self.get_chunks(path, query, must_exist=must_exist)), {})

    def get_chunks(self, path: str, query: Record | None, *, must_exist: str = "") -> list[Record]:
        """Like `get`, for an answer that may be several objects, one after another."""
        return self._request("GET", path, must_exist, params=query)

    def post(self, path: str, body: Record, *, must_exist: str = "") -> Record:
        return next(iter(self._request("POST", path, must_exist, json=body)), {})

    def _request(self, method: str, path: str, must_exist: str, **options: Any) -> list[Record]:
        try:
            return msgspec.json.Decoder(dict).decode_lines(
                self._with_retries(method, path, options)
            )
        except Refused as refusal:
            if refusal.status != 404:
                failure = SourceError(f"{self.address} cannot be read: {refusal}")
                failure.status = refusal.status
                raise failure from None
            if must_exist:
                raise SourceError(f"{self.address} has no {must_exist}") from None
            return []
        except Unavailable as error:
            raise SourceError(f"{self.address} cannot be reached: {error}") from None
        except msgspec.DecodeError:
            raise SourceError(f"{self.address} did not answer {path} with a JSON object") from None

    def _with_retries(self, method: str, path: str, options: Record) -> bytes:
        """Sends a request and returns its body, with retries while the server is unavailable."""
        for tries in count(1):
            try:
                response = self._client.request(method, self._url + path, **options)
                self._client.check(response)
                break
            except Unavailable as error:
                asked_s = error.retry_after_s
                most = _TRIES if asked_s is None else _TRIES_IF_ASKED_TO_WAIT
                if tries >= (2 if isinstance(error, TimedOut) else most):
                    raise
                wait_s = max(_FIRST_WAIT_S, asked_s or _FIRST_WAIT_S * 2 ** min(tries - 1, _TRIES))
                if wait_s >= _WAIT_WORTH_SAYING_S:
                    logger.warning("%s asks for a wait of %.0f s", self.address, wait_s)
                sleep(wait_s)
        return response.content


def pages(ask: Callable[[str | None], Record], *cursor_path: str) -> Iterator[Record]:
    """Yields every page of a list.

    `ask` takes a cursor, or None for the first page. Each page but the last has the next cursor at
    `cursor_path`.
    """
    seen = set[str]()
    cursor: Any = None
    while True:
        cursor = page = ask(cursor)
        yield page
        for key in cursor_path:
            cursor = (cursor or {}).get(key)
        if not cursor:
            return
        if cursor in seen:
            raise ValueError("its pages go round in a circle")
        seen.add(cursor)


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    each = iter(items)
    return iter(lambda: list(islice(each, size)), [])


def iso_time(time_s: float) -> str:
    """A Unix time as ISO 8601 text in UTC."""
    return datetime.fromtimestamp(time_s, timezone.utc).isoformat()
