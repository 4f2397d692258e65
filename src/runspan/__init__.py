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
    from runspan.backends.connecting import connect
    from runspan.engine.prices import Price
    from runspan.events import Usage
    from runspan.faults import TelemetryError
    from runspan.keep import Keep
    from runspan.otel.profiles import Profile
    from runspan.outbox.ledger import Stats
    from runspan.privacy.policy import Privacy
    from runspan.scopes.ref import Ref
    from runspan.scopes.scope import Scope, current_scope
    from runspan.telemetry import Telemetry
else:
    _HOMES = {
        "Keep": "keep",
        "Price": "engine.prices",
        "Privacy": "privacy.policy",
        "Profile": "otel.profiles",
        "Ref": "scopes.ref",
        "Scope": "scopes.scope",
        "Stats": "outbox.ledger",
        "Telemetry": "telemetry",
        "TelemetryError": "faults",
        "Usage": "events",
        "connect": "backends.connecting",
        "current_scope": "scopes.scope",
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
