"""Where each release of Claude Code keeps the files of a session's sub-agents."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from runspan._core import lines
from runspan._core.lines import Record
from runspan._record.coding_agents.records import inner, text_of
from runspan._record.coding_agents.steps import Batch

_PLAIN_NAME = re.compile(r"[\w-]{1,128}", re.ASCII)
_PEEKED_LINES = 20


class AgentFile(NamedTuple):
    """A sub-agent's file, with what its first record says about who launched it."""

    path: Path
    session: Any
    prompt: Any
    call_id: Any


class AgentFiles:
    """Finds the sub-agents' files of one session."""

    def __init__(self, session_file: Path, batch: Batch) -> None:
        self._own = session_file.with_suffix("") / "subagents"
        self._beside = session_file.parent
        self._batch = batch

    def of_agent(self, agent_id: Any) -> list[Path]:
        if not _is_plain(agent_id):
            return []
        paths = (folder / f"agent-{agent_id}.jsonl" for folder in (self._own, self._beside))
        return [path for path in paths if path.is_file()][:1]

    def of_workflow(self, run_id: Any) -> list[Path]:
        folder = self._own / "workflows" / str(run_id)
        return sorted(folder.glob("agent-*.jsonl")) if _is_plain(run_id) else []

    def unread(self, session: str | None) -> list[AgentFile]:
        """The files of this session's sub-agents that have not been read yet."""
        listings = self._batch.listings
        if self._beside not in listings:
            listings[self._beside] = [*map(_peek, sorted(self._beside.glob("agent-*.jsonl")))]
        own = sorted(self._own.rglob("agent-*.jsonl"))
        files = [_peek(path) for path in own if self._is_unread(path)] + listings[self._beside]
        return [file for file in files if file.session == session and self._is_unread(file.path)]

    def _is_unread(self, path: Path) -> bool:
        return path.resolve() not in self._batch.files


def _is_plain(name: Any) -> bool:
    """Whether an id is safe to use in a path."""
    return type(name) is str and bool(_PLAIN_NAME.fullmatch(name))


def _peek(path: Path) -> AgentFile:
    first = _first_record(path)
    return AgentFile(
        path=path,
        session=first.get("sessionId"),
        prompt=text_of(inner(first, "message").get("content")),
        call_id=_first_record(path.with_suffix(".meta.json")).get("toolUseId"),
    )


def _first_record(path: Path) -> Record:
    try:
        with path.open("rb") as file:
            peeked = islice(lines.read(file), _PEEKED_LINES)
            return next((line.record for line in peeked if line.record), {})
    except (OSError, ValueError):
        return {}
