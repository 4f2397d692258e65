"""What a server says when it refuses a request."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from runspan._core.redaction.redactor import REDACTED, without_credentials

_QUOTED_CHARS = 300
_READ_BYTES = 65_536
_MESSAGE_KEYS = ("message", "Message", "detail", "error")
_SHORTEST_SECRET = 6


def of_response(response: requests.Response, secrets: Iterable[str] = ()) -> str:
    """The cause of a refusal, such as "HTTP 400: 'no such project'", without our secrets."""
    sent = response.request.headers.items() if response.request else ()
    own = [str(value) for name, value in sent if re.search("auth|key|token", name, re.IGNORECASE)]
    return quoted(f"HTTP {response.status_code}", _reason(response), [*own, *secrets])


def quoted(status: str, reason: str | None, secrets: Iterable[str]) -> str:
    """The status with the server's reason, cut short, escaped, and without any of `secrets`."""
    reason = " ".join((reason or "").split())
    for secret in (word for value in secrets for word in value.split()[-1:]):
        if len(secret) >= _SHORTEST_SECRET:
            reason = reason.replace(secret, REDACTED)
    return f"{status}: {without_credentials(reason)[:_QUOTED_CHARS]!a}" if reason else status


def _reason(response: requests.Response) -> str:
    body = response.content[:_READ_BYTES]
    if "protobuf" in response.headers.get("content-type", ""):
        with suppress(DecodeError):
            return str(Status.FromString(body).message)
    with suppress(ValueError, RecursionError):
        return _message_in(json.loads(body))
    return body.decode(errors="replace")


def _message_in(document: Any) -> str:
    while isinstance(document, dict) and any(map(document.get, _MESSAGE_KEYS)):
        document = next(filter(None, map(document.get, _MESSAGE_KEYS)))
    return document if isinstance(document, str) else json.dumps(document)
