"""What an integration is written against. Users switch them on with `Telemetry.instrument`."""

from runspan._core.faults import guarded
from runspan._record.integrations.calls import ModelCall
from runspan._record.integrations.host import Host
from runspan._record.integrations.registry import Instrumentation
from runspan._record.scopes.scope import Scope
from runspan._record.scopes.streams import watched

__all__ = ["Host", "Instrumentation", "ModelCall", "Scope", "guarded", "watched"]
