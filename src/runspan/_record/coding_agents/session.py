"""A saved session in any format: a workflow with a dispatch for each prompt."""

from __future__ import annotations

from typing import Any

from runspan._core.events import Usage, Workflow
from runspan._record.coding_agents.agent import Agent, agent_under
from runspan._record.coding_agents.records import word
from runspan._record.coding_agents.steps import Moment, Source


class Session:
    """One session, which ends as its last prompt did. `agent` is the latest prompt's."""

    def __init__(
        self, source: Source, name: str, session_id: Any, at: Moment, *, key: Any = None
    ) -> None:
        self.id = word(session_id)
        self.step = source.start(Workflow(name=name), at, key or self.id, session=self.id)
        self.agent: Agent | None = None
        self._name = name
        self._offered: tuple[Any, Moment] | None = None

    def prompt(self, text: Any, at: Moment) -> Agent:
        """Ends the previous prompt's run, and starts an agent for this one."""
        self.end_prompt()
        self._offered = None
        self.agent = agent_under(self.step, self._name, at, prompt=text)
        return self.agent

    def offer(self, text: Any, at: Moment) -> None:
        """Notes a text, such as a slash command, that is a prompt only if the model answers it."""
        self._offered = text, at
        self.step.extend_to(at)

    @property
    def is_between_prompts(self) -> bool:
        return self.agent is None or self._offered is not None

    def answering(self, at: Moment) -> Agent:
        """The agent that a reply belongs to."""
        if self.agent is None or self._offered is not None:
            return self.prompt(*(self._offered or (None, at.as_estimate)))
        return self.agent

    def end_prompt(self) -> None:
        if self.agent is not None:
            self.agent.end()

    def end(self, reported: Usage | None = None) -> None:
        """Ends the session. `reported` is its usage as the file states it."""
        self.end_prompt()
        last = self.agent
        outcome, error_type = (
            (last.outcome, last.result.get("error_type")) if last else ("done", None)
        )
        self.step.end(outcome=outcome, error_type=error_type, usage=reported)
