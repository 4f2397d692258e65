"""One agent's run in any format: its turns, and its tool calls paired with their results."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from runspan.events import Dispatch, Stopped, Tool, Turn
from runspan.events.notes import StopReason
from runspan.events.result import Outcome
from runspan.importers.records import word
from runspan.importers.steps import Moment, Step
from runspan.otel.names import PROCESS_EXIT_CODE


class Call(NamedTuple):
    step: Step
    name: str | None
    arguments: Any


class Agent:
    """`result` gathers the fields with which the dispatch will end."""

    def __init__(self, step: Step, outcome: Outcome = "done") -> None:
        self.step = step
        self.turn: Step | None = None
        self.calls: dict[Any, Call] = {}
        self.result: dict[str, Any] = {"outcome": outcome}
        self.heard = step.start  # when the model was last given something to answer
        self.ended = False
        self._running: Counter[Step | None] = Counter()  # tools, by turn
        self._stopped: StopReason | None = None

    def next_turn(self, start: Moment) -> Step:
        self.end_turn()
        self.turn = self.step.child(Turn(), start)
        return self.turn

    def end_turn(self) -> None:
        """A turn that has tools running ends with the last of them."""
        turn, self.turn = self.turn, None
        if turn is not None and turn not in self._running:
            turn.end()

    def start_tool(
        self, name: Any, call_id: Any, arguments: Any, at: Moment, under: Step | None = None
    ) -> None:
        if call_id not in self.calls:
            tool = Tool(word(name), word(call_id))
            step = (under or self.turn or self.step).child(tool, at, input=arguments)
            self.calls[call_id] = Call(step, tool.name, arguments)
            if self.turn is not None and under is None:
                self._running[self.turn] += 1

    def end_tool(
        self,
        call_id: Any,
        at: Moment,
        output: Any = None,
        error_type: str | None = None,
        exit_code: int | None = None,
    ) -> None:
        source = self.step.source
        if call_id not in self.calls:
            source.report._skip("result without its call")
            return
        self.heard = max(self.heard, at)
        attributes = None if exit_code is None else {PROCESS_EXIT_CODE: exit_code}
        if error_type is None and not exit_code:
            self._close_tool(call_id, at, output=output, attributes=attributes)
            return
        # An error message needs `content`. This one is a tool's output, so it needs both switches.
        message = output if source.telemetry._engine.gate.tools.enabled else None
        failure = {"error_type": error_type or "nonzero_exit", "error_message": message or None}
        self._close_tool(call_id, at, outcome="failed", attributes=attributes, **failure)

    def _close_tool(self, call_id: Any, at: Moment, **result: Any) -> None:
        step = self.calls.pop(call_id).step
        step.end(at, **result)
        if (turn := step.parent) is not None and turn in self._running:
            self._running[turn] -= 1
            if not self._running[turn]:
                del self._running[turn]
                if turn is not self.turn:
                    turn.end()

    def drop_tools(self, at: Moment) -> None:
        """Ends the calls that will never have a result."""
        outcome = "cancelled" if self.result["outcome"] == "cancelled" else "abandoned"
        for call_id in reversed(list(self.calls)):
            self._close_tool(call_id, at.guessed, outcome=outcome)

    def conclude(self, outcome: Outcome, stopped: StopReason | None = None, **failure: Any) -> None:
        """Sets the outcome, which a later record may still replace."""
        self._stopped = stopped
        self.result |= {"reason": None, "error_type": None, "error_message": None}
        self.result |= {"outcome": outcome, **failure}

    def exited(self, code: int) -> None:
        """A process that exits badly has not done its job, whatever it printed."""
        self.result["attributes"] = {PROCESS_EXIT_CODE: code}
        if code > 0 and self.result["outcome"] in ("done", "abandoned"):
            self.conclude("failed", "error", error_type="nonzero_exit")
        elif code == 0 and self.result["outcome"] == "abandoned" and not self.calls:
            self.conclude("done")

    def end(self, at: Moment | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        last = max(at or self.heard, self.step.latest, (self.turn or self.step).latest)
        last = max([last, *(call.step.start for call in self.calls.values())])
        if self.calls and self.result["outcome"] == "done" and self._stopped is None:
            self.conclude("abandoned")
        self.drop_tools(last)
        self.end_turn()
        if self._stopped is not None:
            self.step.note(Stopped(self._stopped), last)
        self.step.end(last, **self.result)


def unseen_agent(under: Step, name: str | None, until: Moment, **result: Any) -> None:
    """A sub-agent that is known to have run, and left no records here."""
    under.child(Dispatch(name), under.start.guessed).end(until.guessed, **result)
