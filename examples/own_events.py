"""An application that already has an event stream translates it for `emit`."""

import time

from runspan import Telemetry, Usage, export
from runspan.events import Chat, Dispatch, Ended, Result, Started, Tool

STREAM = [
    {"at": 0.0, "what": "agent_start", "id": "a", "name": "helper"},
    {"at": 0.1, "what": "model_start", "id": "m", "name": "scripted-1", "in": "a"},
    {"at": 0.9, "what": "end", "id": "m", "tokens": (812, 64)},
    {"at": 0.9, "what": "tool_start", "id": "t", "name": "find_order", "in": "a"},
    {"at": 1.2, "what": "end", "id": "t", "error": "NotFound"},
    {"at": 1.3, "what": "end", "id": "a"},
]
PAYLOADS = {"agent_start": Dispatch, "model_start": Chat, "tool_start": Tool}
BEGAN_NS = time.time_ns()


def translate(record):
    time_ns = BEGAN_NS + int(record["at"] * 1e9)
    if record["what"] != "end":
        payload = PAYLOADS[record["what"]](record["name"])
        return Started(record["id"], payload, record.get("in"), time_ns)
    usage = Usage(*record["tokens"]) if "tokens" in record else None
    return Ended(record["id"], Result(usage=usage, error_type=record.get("error")), time_ns)


with Telemetry(export.provider("file", path="trace.otlp.json", service_name="shop")) as tel:
    for record in STREAM:
        tel.emit(translate(record))
