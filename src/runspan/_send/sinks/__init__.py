"""Ready-made sinks. Any callable that takes one `Envelope` is a sink too."""

from runspan._send.sinks.audit import AuditLog
from runspan._send.sinks.cloudwatch import AgentCoreSink, CloudWatchSink
from runspan._send.sinks.composition import compose, handlers
from runspan._send.sinks.console import ConsoleSink
from runspan._send.sinks.file import FileSink
from runspan._send.sinks.per_run import RunHooks, RunInfo, per_run
from runspan._send.sinks.recording import Recording
from runspan._send.sinks.verification import Verification, verify
from runspan._send.sinks.xray import XRaySink

__all__ = [
    "AgentCoreSink",
    "AuditLog",
    "CloudWatchSink",
    "ConsoleSink",
    "FileSink",
    "Recording",
    "RunHooks",
    "RunInfo",
    "Verification",
    "XRaySink",
    "compose",
    "handlers",
    "per_run",
    "verify",
]
