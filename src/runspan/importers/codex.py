"""What Codex's two formats share."""

from __future__ import annotations

from runspan.events import Usage
from runspan.importers.records import count
from runspan.lines import Record

AGENT = "codex"

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "reasoning_output_tokens",
)


def usage_of(counts: Record) -> Usage | None:
    return Usage(*(count(counts.get(name)) for name in _COUNTS)) if counts else None


def exit_code_in(fields: Record) -> int | None:
    code = fields.get("exit_code")
    return code if type(code) is int and abs(code) < 2**32 else None
