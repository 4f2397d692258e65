"""OpenTelemetry's environment variables. Its specification says to warn of a bad value and go on.

https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
"""

from __future__ import annotations

import os
import re

from runspan._core.faults import logger

# The names, and the values, of the variables that have a fixed form.
_VALID = {
    r"OTEL_\w*_(COUNT|LENGTH)_LIMIT": r"\d{1,18}",
    r"OTEL_(BSP|BLRP)_\w+|OTEL_METRIC_EXPORT_\w+": r"0*[1-9]\d{0,11}",
    r"OTEL_EXPORTER_OTLP_\w*TIMEOUT": r"(?!0*\.?0*$)\d{0,9}\.?\d+",
    r"OTEL_EXPORTER_OTLP_\w*PROTOCOL": r"(?i)grpc|http|http/protobuf",
    r"OTEL_EXPORTER_OTLP_\w*COMPRESSION": r"(?i)gzip|deflate|none",
}


def _is_valid(name: str, value: str) -> bool:
    """Whether the value has the form that the variable needs. An empty value is valid."""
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
    """Warns that the variable is ignored.

    The value is not quoted, since an address may hold a password.
    """
    logger.warning("%s has a value that cannot be used, and is ignored", name)


def integer(name: str) -> int | None:
    value = read(name)
    return None if value is None else int(value)


def is_true(name: str) -> bool:
    return (read(name) or "").lower() == "true"


def otlp(name: str, signal: str) -> str | None:
    """An `OTEL_EXPORTER_OTLP_*` variable: the signal's own, or else the one for all."""
    return read(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or read(f"OTEL_EXPORTER_OTLP_{name}")
