"""One reader for each format that a coding agent prints or saves.

A reader tells an `Agent` or a `Session` what its records say. Those make the steps, and give them
to a `Recorder`, which may be the engine, an integration or a report.
"""

from runspan._record.coding_agents.claude_sdk import ClaudeMessages
from runspan._record.coding_agents.steps import Moment, Recorder, Source, Step

__all__ = ["ClaudeMessages", "Moment", "Recorder", "Source", "Step"]
