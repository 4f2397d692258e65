"""OpenTelemetry's environment variables. Its specification says to warn of a bad value and go on.

https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from runspan.faults import logger

# The names, and the values, of the variables over which the SDK or an exporter would raise.
_VALID = {
    r"OTEL_\w*_(COUNT|LENGTH)_LIMIT": r"\d{1,18}",
    r"OTEL_(BSP|BLRP)_\w+|OTEL_METRIC_EXPORT_\w+": r"0*[1-9]\d{0,11}",
    r"OTEL_EXPORTER_OTLP_\w*TIMEOUT": r"(?!0*\.?0*$)\d{0,9}\.?\d+",
    r"OTEL_EXPORTER_OTLP_\w*PROTOCOL": r"(?i)grpc|http|http/protobuf",
    r"OTEL_EXPORTER_OTLP_\w*COMPRESSION": r"(?i)gzip|deflate|none",
}


def _is_valid(name: str, value: str) -> bool:
    wanted = next((form for names, form in _VALID.items() if re.fullmatch(names, name)), None)
    return wanted is None or not value or bool(re.fullmatch(wanted, value, re.ASCII))


def read(name: str) -> str | None:
    """The variable's value, or None if it is unset, empty or bad."""
    value = os.environ.get(name, "").strip()
    if _is_valid(name, value):
        return value or None
    ignore(name)
    return None


def ignore(name: str) -> None:
    """The value is not quoted, since an address may hold a password."""
    logger.warning("%s has a value that cannot be used, and is ignored", name)


@contextmanager
def hidden(*names: str) -> Iterator[None]:
    """Keeps these, and any with a bad value, from the SDK while it is loaded or set up."""
    bad = [name for name in os.environ if name.startswith("OTEL_") and read(name) is None]
    kept = {name: os.environ.pop(name) for name in {*bad, *names} if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(kept)
