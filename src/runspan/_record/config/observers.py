"""The built-in observers. Each is a function of its options, as other packages' are."""

from __future__ import annotations

import ipaddress
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from runspan._core import extras
from runspan._core.keep import Keep
from runspan._record.config.otlp import OtlpObserver
from runspan._send import sinks
from runspan._send.delivery.settings import Sink
from runspan._send.otlp import addresses
from runspan._send.sinks import aws

Positive = Annotated[float, msgspec.Meta(gt=0)]
Remark = tuple[Literal["note", "warning"], str]


def jsonl(
    file: Path = Path("runspan-trace.jsonl"),
    max_bytes: Annotated[int, msgspec.Meta(gt=0)] | None = None,
) -> Sink:
    return sinks.FileSink(file, max_bytes=max_bytes)


def console(stream: Literal["stderr", "stdout"] = "stderr") -> Sink:
    return sinks.ConsoleSink(sys.stdout if stream == "stdout" else None)


def audit(
    file: Path = Path("runspan-audit.jsonl"),
    payload: Literal["bounded", "verbatim"] = "bounded",
    chunks: bool = False,
) -> Sink:
    return sinks.AuditLog(file, payload=payload, chunks=chunks)


def otlp(
    telemetry_arguments: Mapping[str, Any],
    file: Path | None = Path("runspan-trace.otlp.json"),
    service_name: str | None = None,
    endpoint: str | None = None,
    headers: dict[str, str] | None = None,
    timeout_s: Positive = 10.0,
    keep: Keep | None = None,
) -> Sink:
    return OtlpObserver(
        file, service_name, _endpoint(endpoint), headers, timeout_s, keep, telemetry_arguments
    )


def _endpoint(given: str | None) -> str | None:
    return (given or "").strip() or addresses.endpoint_from_environment("traces")


def _check_otlp(options: Mapping[str, Any], content: bool) -> Iterator[Remark]:
    addresses.check_headers(options["headers"])
    if (url := _endpoint(options["endpoint"])) is None:
        if options["file"] is None:
            raise ValueError("it has neither a file nor an endpoint")
        return
    addresses.check_url(url)
    yield "note", f"sends to {addresses.public(url)}"
    yield from _check_tls(url, content)


def _check_tls(url: str | None, content: bool) -> Iterator[Remark]:
    parts = urlsplit(url or "")
    try:
        local = (
            parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback
        )
    except ValueError:
        local = False
    if content and parts.scheme == "http" and not local:
        yield "warning", f"content goes to {addresses.public(url or '')} without TLS"


def _check_audit(options: Mapping[str, Any], content: bool) -> Iterator[Remark]:
    extras.require("rfc8785", "audit")
    if content and options["payload"] == "verbatim":
        yield "note", "keeps content, which cannot be scrubbed later"


def _check_aws(options: Mapping[str, Any], content: bool) -> Iterator[Remark]:
    yield "note", f"sends to AWS in {aws.session(options['region']).region_name}"
    yield from _check_tls(options["endpoint_url"], content)


BUILT_IN: dict[str, Callable[..., Any]] = {
    "jsonl": jsonl,
    "otlp": otlp,
    "console": console,
    "audit": audit,
    "cloudwatch": sinks.CloudWatchSink,
    "agentcore": sinks.AgentCoreSink,
    "xray": sinks.XRaySink,
}
# Each raises for an error, and yields its notes and warnings.
CHECKS: dict[str, Callable[[Mapping[str, Any], bool], Iterator[Remark]]] = {
    "otlp": _check_otlp,
    "audit": _check_audit,
    **dict.fromkeys(("cloudwatch", "agentcore", "xray"), _check_aws),
}


def find(name: str) -> Callable[..., Any]:
    """The function that builds the observer called `name`, built in or from an entry point."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    others = {point.name: point for point in entry_points(group="runspan.observers")}
    if name not in others:
        raise ValueError(f"it is not one of: {', '.join(sorted({*BUILT_IN, *others}))}")
    build: Callable[..., Any] = others[name].load()
    return build
