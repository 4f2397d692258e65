"""Emits the conventions' events as log records that point at a span."""

from __future__ import annotations

import importlib
import inspect
from functools import cache
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, set_span_in_context

from runspan._core.conventions.attributes import Attributes
from runspan._core.conventions.profiles import SCHEMA_URL
from runspan._core.privacy.policy import SWITCHES, Privacy
from runspan._core.privacy.sharing import note_recording
from runspan._version import __version__


@cache
def logs_module(package: str, submodule: str = "") -> Any:
    """The logs API or SDK, which lost its underscore in OpenTelemetry 1.46."""
    try:
        return importlib.import_module(f"{package}.logs{submodule}")
    except ImportError:
        return importlib.import_module(f"{package}._logs{submodule}")


class Logs:
    """Emits log records on `provider`, or on the global logger provider if that is None.

    `policy` is the privacy policy under which the records' content was captured.
    """

    def __init__(self, provider: Any, scope_name: str, policy: Privacy) -> None:
        self.takes_content = any(getattr(policy, switch) for switch in SWITCHES)
        self._policy = policy
        self.provider = provider
        self._scope_name = scope_name
        self._api = logs_module("opentelemetry")
        self._takes_fields = "event_name" in inspect.signature(self._api.Logger.emit).parameters
        self._logger: Any = None

    def emit(self, name: str, severity: str, span: Span, time: int, attributes: Attributes) -> None:
        """Emits the event called `name`, with the ids of `span`. `time` is in nanoseconds."""
        provider = self.provider or self._api.get_logger_provider()
        note_recording(getattr(provider, "resource", None), self._policy)
        if self._logger is None:
            self._logger = provider.get_logger(self._scope_name, __version__, SCHEMA_URL)
        fields = {"timestamp": time, "severity_number": self._api.SeverityNumber[severity]}
        if self._takes_fields:
            context = set_span_in_context(span, Context())
            self._logger.emit(**fields, event_name=name, context=context, attributes=attributes)
            return
        # Before 1.38, a logger took the SDK's own record, and events had no name field.
        logger = getattr(self._logger, "_logger", self._logger)
        if resource := getattr(logger, "resource", None):
            ids = span.get_span_context()
            fields |= {"trace_id": ids.trace_id, "span_id": ids.span_id, "resource": resource}
            fields |= {"trace_flags": ids.trace_flags, "body": name}
            record = logs_module("opentelemetry.sdk").LogRecord
            logger.emit(record(**fields, attributes={"event.name": name, **attributes}))
