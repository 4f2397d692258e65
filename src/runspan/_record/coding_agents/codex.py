"""What Codex's two formats share."""

from __future__ import annotations

from runspan._core.events import Usage
from runspan._core.lines import Record
from runspan._record.coding_agents.records import count

AGENT = "codex"


def usage_of(counts: Record) -> Usage | None:
    usage = Usage(
        input=count(counts.get("input_tokens")),
        output=count(counts.get("output_tokens")),
        cache_read=count(counts.get("cached_input_tokens")),
        cache_write=count(counts.get("cache_write_input_tokens")),
        reasoning=count(counts.get("reasoning_output_tokens")),
    )
    return usage if usage.input or usage.output else None
