"""OTLP over gRPC."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from runspan._core.conventions import variables
from runspan._send.otlp import addresses, protobuf, refusals
from runspan._send.otlp.signals import Answer, Encoding, Signal
from runspan._send.queue.items import ANSWER_TIMEOUTS, Refused, TimedOut, TooLarge, Unavailable
from runspan._version import __version__

_SERVICES = {"traces": "trace.v1.Trace", "metrics": "metrics.v1.Metrics", "logs": "logs.v1.Logs"}
_TRIED_AGAIN = "CANCELLED,DEADLINE_EXCEEDED,ABORTED,OUT_OF_RANGE,UNAVAILABLE,DATA_LOSS"
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_OPTIONS = (
    ("grpc.primary_user_agent", f"runspan/{__version__}"),
    ("grpc.max_reconnect_backoff_ms", 2000),  # By default it would wait for up to two minutes.
)


class GrpcTransport:
    """Sends one signal's requests over gRPC, with one channel for each process."""

    room_wait_s = 0.0

    def __init__(
        self, url: str, signal: Signal, headers: Mapping[str, str] | None, timeout_s: float | None
    ) -> None:
        self.address = addresses.public(url)
        self.timeout_s = addresses.timeout_for(signal, timeout_s)
        self.encoding: Encoding = protobuf.Encoding()
        self._target = urlsplit(url).netloc or url
        self._method = f"/opentelemetry.proto.collector.{_SERVICES[signal]}Service/Export"
        self._headers = addresses.headers_for(url, signal, headers)
        self._credentials = _credentials(url, signal)
        self._compression = _COMPRESSIONS.get((variables.otlp("COMPRESSION", signal) or "").lower())
        codes = variables.read("OTEL_PYTHON_EXPORTER_OTLP_GRPC_RETRYABLE_ERROR_CODES")
        self._tried_again = {code.strip() for code in (codes or _TRIED_AGAIN).upper().split(",")}
        self._channels: dict[int, Any] = {}  # by process, since a child cannot use its parent's

    def _channel(self) -> Any:
        if (process := os.getpid()) not in self._channels:
            options = {"options": _OPTIONS, "compression": self._compression}
            self._channels[process] = (
                grpc.insecure_channel(self._target, **options)
                if self._credentials is None
                else grpc.secure_channel(self._target, self._credentials, **options)
            )
        return self._channels[process]

    def send(self, request: bytes) -> Answer:
        export, metadata = self._channel().unary_unary(self._method), tuple(self._headers.items())
        timeout_s = self.timeout_s * ANSWER_TIMEOUTS
        try:
            return protobuf.answer_in(export(request, metadata=metadata, timeout=timeout_s))
        except grpc.RpcError as error:
            raise self._failure(error) from None

    def _failure(self, error: Any) -> Exception:
        """The outbox's exception for a gRPC error, which says whether to retry."""
        code, wait_s = error.code().name, _retry_after_s(error)
        cause = refusals.quoted(f"gRPC {code}", error.details(), self._headers.values())
        if code == "RESOURCE_EXHAUSTED" and "larger than max" in (error.details() or ""):
            return TooLarge(cause)
        if code in self._tried_again or (code == "RESOURCE_EXHAUSTED" and wait_s is not None):
            kind = TimedOut if code == "DEADLINE_EXCEEDED" else Unavailable
            return kind(cause, retry_after_s=wait_s)
        return Refused(cause, status=501 if code == "UNIMPLEMENTED" else None)

    def close(self) -> None:
        if (channel := self._channels.pop(os.getpid(), None)) is not None:
            channel.close()


def _credentials(url: str, signal: Signal) -> Any:
    """The channel's TLS credentials, or None for a connection without TLS."""
    scheme, insecure = urlsplit(url).scheme, variables.otlp("INSECURE", signal)
    if scheme != "https" and (insecure.lower() == "true" if insecure else scheme == "http"):
        return None
    if (provided := addresses.provided_credentials("GRPC", signal)) is not None:
        return provided
    paths = (
        variables.otlp(name, signal) for name in ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE")
    )
    return grpc.ssl_channel_credentials(*(path and Path(path).read_bytes() for path in paths))


def _retry_after_s(error: Any) -> float | None:
    """The wait that the server has asked for, or None.

    Servers put a `RetryInfo` in the status's details, or under a key of its own.
    """
    trailers = dict(error.trailing_metadata() or ())
    details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
    found = [detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR)]
    for info in (*found, trailers.get("google.rpc.retryinfo-bin")):
        if info is not None:
            return float(RetryInfo.FromString(info).retry_delay.ToTimedelta().total_seconds())
    return None
