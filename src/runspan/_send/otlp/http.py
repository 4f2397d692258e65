"""Requests to a destination over HTTP, and OTLP on top of them."""

from __future__ import annotations

import gzip

# `requests` would import this on the sender's thread, and a child forked then would hang on it.
import netrc  # noqa: F401
import re
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import requests
from google.protobuf.message import DecodeError
from urllib3.exceptions import ProtocolError

from runspan._core import forks
from runspan._core.conventions import variables
from runspan._core.texts import parse_json
from runspan._send.otlp import addresses, protobuf, refusals
from runspan._send.otlp.signals import Answer, Encoding, Signal
from runspan._send.queue.items import (
    ANSWER_TIMEOUTS,
    Refused,
    TimedOut,
    TooLarge,
    Unanswered,
    Unavailable,
)
from runspan._version import __version__

_TRIED_AGAIN = (408, 429, 502, 503, 504)
_LONGEST_WAIT_S = 3600.0
_TOO_LARGE = re.compile(r"(?i)too (large|big)|larger than|exceed\w* (the )?max")
_COMPRESSIONS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": partial(gzip.compress, compresslevel=6),
    "deflate": zlib.compress,
}


def tls_from_environment(signal: Signal) -> dict[str, Any]:
    """The `verify` and `cert` of `requests`."""
    certificate = variables.otlp("CLIENT_CERTIFICATE", signal)
    key = variables.otlp("CLIENT_KEY", signal)
    return {
        "verify": variables.otlp("CERTIFICATE", signal),
        "cert": (certificate, key) if certificate and key else certificate,
    }


@dataclass(kw_only=True, eq=False)
class Client:
    """An HTTP session with one destination's headers, time-out and TLS settings.

    `secrets` are removed, with the headers' values, from any reply that is quoted in a report.
    """

    headers: Mapping[str, str] = field(repr=False)
    timeout_s: float
    tls: Mapping[str, Any]
    session: requests.Session = field(default_factory=requests.Session)
    secrets: Sequence[str] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        forks.watch(self)

    def after_fork(self) -> None:
        """Drops the connections, since a child must not write to its parent's."""
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, requests.adapters.HTTPAdapter())

    def request(
        self, method: str, url: str, headers: Mapping[str, str] = {}, **options: Any
    ) -> requests.Response:
        """Sends a request, or raises `Unavailable` with only the class of the failure."""
        try:
            return self.session.request(
                method,
                url,
                headers={"user-agent": f"runspan/{__version__}", **self.headers, **headers},
                allow_redirects=False,
                **{"timeout": self.timeout_s, **self.tls, **options},
            )
        except requests.ReadTimeout:
            raise TimedOut("it did not answer in time") from None
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
            # A proxy may hang up on a request that is over its limit, before it has all arrived.
            has_hung_up = any(isinstance(cause, ProtocolError) for cause in error.args)
            raise (Unanswered if has_hung_up else Unavailable)(type(error).__name__) from None

    def check(self, response: requests.Response) -> None:
        """Raises `Unavailable` if the response is worth a retry, and `Refused` for other errors."""
        status = response.status_code
        if status < 300:
            if response.request.method != "GET" and _is_a_web_page(response):
                raise Refused("it answered with a web page, so the address or the login is wrong")
            return
        cause = refusals.of_response(response, self.secrets)
        if status in _TRIED_AGAIN:
            raise Unavailable(cause, retry_after_s=_retry_after_s(response))
        is_too_large = status == 413 or (status == 400 and _TOO_LARGE.search(cause))
        raise (TooLarge if is_too_large else Refused)(cause, status=status)


def _is_a_web_page(response: requests.Response) -> bool:
    """Whether the response is HTML, as a login page with status 200 is."""
    is_html = "html" in response.headers.get("content-type", "")
    return is_html and response.content.lstrip().startswith(b"<")


def _retry_after_s(response: requests.Response) -> float | None:
    """The wait in `Retry-After`, which is a number of seconds or a date."""
    said = response.headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", said):
        return min(_LONGEST_WAIT_S, float(said))
    with suppress(ValueError):
        return min(_LONGEST_WAIT_S, parsedate_to_datetime(said).timestamp() - time.time())
    return None


class HttpTransport:
    """Sends one signal's requests as OTLP over HTTP.

    `more_headers` is called for each request, and may itself ask the server.
    """

    room_wait_s = 0.0

    def __init__(
        self,
        url: str,
        signal: Signal,
        client: Client,
        more_headers: Callable[[], dict[str, str]] = dict,
    ) -> None:
        self.address, self.timeout_s = addresses.public(url), client.timeout_s
        self.encoding: Encoding = protobuf.Encoding()
        self._url, self._client, self._more_headers = url, client, more_headers
        self._headers = {"content-type": "application/x-protobuf"}
        compression = (variables.otlp("COMPRESSION", signal) or "").lower()
        self._compress = _COMPRESSIONS.get(compression, bytes)
        if compression in _COMPRESSIONS:
            self._headers["content-encoding"] = compression

    def send(self, request: bytes) -> Answer:
        headers = self._headers | self._more_headers()
        timeout = self.timeout_s, self.timeout_s * ANSWER_TIMEOUTS
        data = self._compress(request)
        response = self._client.request("POST", self._url, headers, data=data, timeout=timeout)
        self._client.check(response)
        return _answer_in(response)

    def close(self) -> None:
        self._client.session.close()


def _answer_in(response: requests.Response) -> Answer:
    kind = response.headers.get("content-type", "protobuf")
    if "json" in kind:
        return _answer_in_json(response.text)
    try:
        return protobuf.answer_in(response.content) if "protobuf" in kind else Answer()
    except DecodeError:
        return Answer(message="its answer is not OTLP")


def _answer_in_json(text: str) -> Answer:
    """Reads a JSON answer. Any document that is not OTLP's counts as acceptance."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        said = parse_json(text)["partialSuccess"]
        counts = (int(count) for name, count in said.items() if name.startswith("rejected"))
        return Answer(sum(counts), str(said.get("errorMessage", "")))
    return Answer()
