"""OpenTelemetry tracing for AI agents. Start with `Telemetry`."""

import importlib
from typing import TYPE_CHECKING

import opentelemetry.trace  # noqa: F401  # A missing API should fail here, not at first use.

from runspan._version import __version__

__all__ = [
    "Keep",
    "Price",
    "Privacy",
    "Profile",
    "Ref",
    "Scope",
    "Stats",
    "Telemetry",
    "TelemetryError",
    "Usage",
    "__version__",
    "connect",
    "current_scope",
    "events",
]

if TYPE_CHECKING:
    from runspan import backends as backends
    from runspan import config as config
    from runspan import evaluators as evaluators
    from runspan import events
    from runspan import export as export
    from runspan import importers as importers
    from runspan import integrations as integrations
    from runspan import sinks as sinks
    from runspan import testing as testing
    from runspan import wire as wire
    from runspan._core.conventions.profiles import Profile
    from runspan._core.faults import TelemetryError
    from runspan._core.keep import Keep
    from runspan._core.privacy.policy import Privacy
    from runspan._record.connect import connect
    from runspan._record.engine.prices import Price
    from runspan._record.scopes.ref import Ref
    from runspan._record.scopes.scope import Scope, current_scope
    from runspan._record.telemetry import Telemetry
    from runspan._send.queue.ledger import Stats
    from runspan.events import Usage
else:
    _HOMES = {
        "Keep": "_core.keep",
        "Price": "_record.engine.prices",
        "Privacy": "_core.privacy.policy",
        "Profile": "_core.conventions.profiles",
        "Ref": "_record.scopes.ref",
        "Scope": "_record.scopes.scope",
        "Stats": "_send.queue.ledger",
        "Telemetry": "_record.telemetry",
        "TelemetryError": "_core.faults",
        "Usage": "_core.events",
        "connect": "_record.connect",
        "current_scope": "_record.scopes.scope",
    }
    _MODULES = (
        "backends",
        "config",
        "evaluators",
        "events",
        "export",
        "importers",
        "integrations",
        "sinks",
        "testing",
        "wire",
    )

    def __getattr__(name: str) -> object:
        """Each name loads when first used, so a program that leaves tracing off pays nothing."""
        if name in _MODULES:
            return importlib.import_module(f"runspan.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'runspan' has no attribute {name!r}")
        found = globals()[name] = getattr(importlib.import_module(f"runspan.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*__all__, *_MODULES})
