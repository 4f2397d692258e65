"""The part of an engine's state that the code beside the engine also uses."""

from __future__ import annotations

import threading

from runspan._core.faults import Reporter
from runspan._record.engine.drafts import Drafts
from runspan._record.engine.nodes import Node
from runspan._record.engine.prices import Prices


class EngineState:
    """The open scopes of one `Telemetry`, and what is needed to add to their totals."""

    report: Reporter
    drafts: Drafts
    prices: Prices | None
    lock: threading.RLock  # for what several threads add to, such as a scope's totals
    open_nodes: dict[str, Node]  # by span id
