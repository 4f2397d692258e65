"""Destinations' addresses and headers, from arguments and from the `OTEL_*` variables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import metadata
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from runspan._core import arguments
from runspan._core.conventions import variables
from runspan._send.otlp.signals import ITEMS, Signal

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~\w-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")


def public(url: str) -> str:
    """The URL without credentials, query or fragment."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, query="", fragment="").geturl().lstrip("/")


def check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"the endpoint {public(url)!r} must be an http:// or https:// URL")


def check_headers(headers: Mapping[str, str] | None) -> None:
    arguments.has_method("headers", headers, "items", "a mapping of names to text")
    for name, value in (headers or {}).items():
        is_text = isinstance(value, str) and _HEADER_VALUE.fullmatch(value)
        if not (is_text and _HEADER_NAME.fullmatch(name)):
            raise ValueError(
                f"the header {name!r} must be one line of ASCII, with no space around it"
            )


def endpoint_from_environment(signal: Signal) -> str | None:
    """The signal's URL from the `OTEL_*` variables, or None if none is valid."""
    own = variables.read(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    base = variables.read("OTEL_EXPORTER_OTLP_ENDPOINT")
    for url in filter(None, (own, base and f"{base.rstrip('/')}/v1/{signal}")):
        try:
            check_url(url)
        except ValueError:
            variables.ignore("An OTEL_EXPORTER_OTLP endpoint")
        else:
            return url
    return None


def may_get_variables_credentials(url: str, signal: Signal) -> bool:
    """Whether the credentials in the `OTEL_*` variables may be sent to `url`.

    They go only to the hosts that those variables name, if they name any.
    """
    own = variables.otlp("ENDPOINT", signal)
    has_own_keys = variables.read(f"OTEL_EXPORTER_OTLP_{signal.upper()}_HEADERS")
    others = [] if own or has_own_keys else [variables.otlp("ENDPOINT", each) for each in ITEMS]
    hosts = {_host(named) for named in (own, *others) if named}
    return not hosts or _host(url) in hosts


def _host(url: str) -> str:
    return public(url).split("://")[-1].partition("/")[0].lower()


def headers_for(url: str, signal: Signal, given: Mapping[str, str] | None) -> dict[str, str]:
    """The `given` headers or, without any, those that the variables have for `url`."""
    if given is None and may_get_variables_credentials(url, signal):
        given = parse_env_headers(variables.otlp("HEADERS", signal) or "", liberal=True)
    return {name.lower(): value for name, value in (given or {}).items()}


def timeout_for(signal: Signal, given_s: float | None) -> float:
    """The time-out in seconds, which is how OpenTelemetry for Python reads the variable."""
    return given_s or float(variables.otlp("TIMEOUT", signal) or 10)


def provided_credentials(protocol: str, signal: Signal) -> Any:
    """What the credential provider that the variables name gives, or None if they name none."""
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}"
    names = (f"{prefix}_CREDENTIAL_PROVIDER", f"{prefix}_{signal.upper()}_CREDENTIAL_PROVIDER")
    if (name := next(filter(None, map(variables.read, names)), None)) is None:
        return None
    for point in metadata.entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return point.load()()
    raise ValueError(f"{names[0]} names {name!r}, which no installed package provides")
