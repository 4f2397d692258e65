"""What happened in a run, as frozen data.

A producer puts raw values in content fields. A sink finds a `Content` there, or nothing.
"""

from runspan.events.notes import (
    Budget,
    Compaction,
    Fallback,
    ModelRoute,
    Pause,
    Permission,
    Phase,
    Raw,
    Reasoning,
    ReasoningChunk,
    Resume,
    Retry,
    Stopped,
    Text,
    TextChunk,
    ToolOutput,
    UsageReport,
    Warning,
)
from runspan.events.payload import Content
from runspan.events.rows import (
    Check,
    Condition,
    Coverage,
    Decision,
    Evidence,
    Finding,
    Issue,
    Validation,
)
from runspan.events.scopes import (
    Attempt,
    Chat,
    Dispatch,
    Embeddings,
    Operation,
    Result,
    Retrieval,
    Task,
    Tool,
    Turn,
    Workflow,
)
from runspan.events.stream import Ended, Envelope, Event, Noted, Score, Scored, Started
from runspan.events.usage import Usage

__all__ = [
    "Attempt", "Budget", "Chat", "Check", "Compaction", "Condition", "Content", "Coverage",
    "Decision", "Dispatch", "Embeddings", "Ended", "Envelope", "Event", "Evidence", "Fallback",
    "Finding", "Issue", "ModelRoute", "Noted", "Operation", "Pause", "Permission", "Phase", "Raw",
    "Reasoning", "ReasoningChunk", "Result", "Resume", "Retrieval", "Retry", "Score", "Scored",
    "Started", "Stopped", "Task", "Text", "TextChunk", "Tool", "ToolOutput", "Turn", "Usage",
    "UsageReport", "Validation", "Warning", "Workflow",
]  # fmt: skip
