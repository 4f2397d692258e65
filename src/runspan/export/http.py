"""Requests to a destination over HTTP, and OTLP on top of them."""

from __future__ import annotations

import gzip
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

from runspan import forks
from runspan._version import __version__
from runspan.export import addresses, protobuf, refusals
from runspan.export.signals import Answer, Encoding, Signal
from runspan.otel import variables
from runspan.outbox.items import Refused, TimedOut, TooLarge, Unavailable

_TRIED_AGAIN = (408, 429, 502, 503, 504)
_LONGEST_WAIT_S = 3600.0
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
    """`secrets` is what a server's refusal must not be quoted with, beside the headers."""

    headers: Mapping[str, str] = field(repr=False)
    timeout_s: float
    tls: Mapping[str, Any]
    session: requests.Session = field(default_factory=requests.Session)
    secrets: Sequence[str] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        forks.watch(self)

    def after_fork(self) -> None:
        """A forked child must not write to its parent's connections."""
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, requests.adapters.HTTPAdapter())

    def request(
        self, method: str, url: str, headers: Mapping[str, str] = {}, **options: Any
    ) -> requests.Response:
        """Raises `Unavailable` if there is no answer. It names the failure by its class alone."""
        try:
            return self.session.request(
                method,
                url,
                headers={"user-agent": f"runspan/{__version__}", **self.headers, **headers},
                timeout=self.timeout_s,
                allow_redirects=False,
                **self.tls,
                **options,
            )
        except requests.ReadTimeout:
            raise TimedOut("it did not answer in time") from None
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
            raise Unavailable(type(error).__name__) from None

    def check(self, response: requests.Response) -> None:
        status = response.status_code
        if status < 300:
            return
        cause = refusals.of_response(response, self.secrets)
        if status in _TRIED_AGAIN:
            raise Unavailable(cause, retry_after_s=_retry_after_s(response))
        raise (TooLarge if status == 413 else Refused)(cause, status=status)


def _retry_after_s(response: requests.Response) -> float | None:
    """The header is a number of seconds or a date."""
    said = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return min(_LONGEST_WAIT_S, float(said))
    with suppress(ValueError):
        return min(_LONGEST_WAIT_S, parsedate_to_datetime(said).timestamp() - time.time())
    return None


class HttpTransport:
    """`more_headers` is called for each request, and may itself ask the server."""

    def __init__(
        self,
        url: str,
        signal: Signal,
        client: Client,
        more_headers: Callable[[], dict[str, str]] = dict,
    ) -> None:
        self.address, self.timeout_s = addresses.public(url), client.timeout_s
        self.encoding: Encoding = protobuf.Encoding(signal)
        self._url, self._client, self._more_headers = url, client, more_headers
        self._headers = {"content-type": "application/x-protobuf"}
        compression = (variables.otlp("COMPRESSION", signal) or "").lower()
        self._compress = _COMPRESSIONS.get(compression, bytes)
        if compression in _COMPRESSIONS:
            self._headers["content-encoding"] = compression

    def send(self, request: bytes) -> Answer:
        headers = self._headers | self._more_headers()
        response = self._client.request("POST", self._url, headers, data=self._compress(request))
        self._client.check(response)
        if "protobuf" not in response.headers.get("content-type", "protobuf"):
            return Answer()
        try:
            return protobuf.answer_in(response.content)
        except DecodeError:
            return Answer(message="its answer is not OTLP")

    def close(self) -> None:
        self._client.session.close()
