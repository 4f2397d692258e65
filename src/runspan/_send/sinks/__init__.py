"""Ready-made sinks. Any callable that takes one `Envelope` is a sink too."""

from runspan.sinks.audit import AuditLog
from runspan.sinks.cloudwatch import AgentCoreSink, CloudWatchSink
from runspan.sinks.composition import compose, handlers
from runspan.sinks.console import ConsoleSink
from runspan.sinks.file import FileSink
from runspan.sinks.per_run import RunHooks, RunInfo, per_run
from runspan.sinks.recording import Recording
from runspan.sinks.verification import Verification, verify
from runspan.sinks.xray import XRaySink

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
