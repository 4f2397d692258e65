"""One agent's run in any format: its turns, its model calls, and its tools with their results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from runspan._core.conventions.names import PROCESS_EXIT_CODE
from runspan._core.events import Chat, Dispatch, Stopped, Tool, Turn, Usage, UsageReport
from runspan._core.events.notes import StopReason
from runspan._core.events.result import Outcome
from runspan._core.events.stream import Note
from runspan._core.events.usage import larger
from runspan._record.coding_agents.records import word
from runspan._record.coding_agents.steps import Moment, Recent, Source, Step

_MOST_EARLY_RESULTS = 256
_ASKING_FOR_TOOLS = ("tool_use", "toolUse", "tool-calls")


class Call(NamedTuple):
    """A tool call that has no result yet."""

    step: Step
    name: str | None
    arguments: Any


class Reply(msgspec.Struct, eq=False, kw_only=True):
    """One model call, which may take several records. `result` has the fields it will end with."""

    key: Any
    step: Step
    usage: Usage | None = None
    parts: list[Any] = []
    result: dict[str, Any] = {}

    def count(self, usage: Usage | None) -> None:
        """Takes a record's running token counts. Counts that are all zero mean unknown."""
        if usage is not None and (usage.input or usage.output) and usage != self.usage:
            self.usage = larger(self.usage, usage)


class Agent:
    """Builds the steps of one agent's run from what a parser finds in its records.

    `result` collects the fields with which the dispatch will end.

    Unless `conclude` states its outcome, it is done if its last reply asked for no tool.
    """

    def __init__(self, step: Step, outcome: Outcome | None = None) -> None:
        self.step = step.begin()
        self.turn: Step | None = None
        self.reply: Reply | None = None
        self.calls: dict[Any, Call] = {}
        self.result: dict[str, Any] = {}
        self.last_input_at = step.start  # when the model was last given something to answer
        self.outcome = outcome
        self.has_replied = self.ended = False
        self.input_tokens = 0
        self._wants_tools = False
        self._steering: list[Any] = []
        self._replies = Recent()
        self._early: dict[Any, Callable[[], object]] = {}
        self._running: Counter[Step | None] = Counter()  # tools, by turn
        self._stopped: StopReason | None = None

    def sub_agent(self, call: Call | None, name: Any, at: Moment, **more: Any) -> Agent:
        """Starts a sub-agent beneath the tool call that launched it, or beneath this agent."""
        return agent_under(call.step if call else self.step, name, at, **more)

    def unseen_sub_agent(self, call: Call, name: Any, until: Moment) -> None:
        """Adds a sub-agent that is known to have run, but left no records here."""
        unseen = self.sub_agent(call, name, call.step.start.as_estimate, outcome="done")
        unseen.result["usage_complete"] = False
        unseen.end(until.as_estimate)

    def steer(self, text: Any) -> None:
        """Adds what the user typed during the run to the input of the next model call."""
        if text:
            self._steering.append({"type": "text", "text": text})

    def note_input(self, at: Moment) -> None:
        """Notes when the model last got input, which is the earliest start of its next call."""
        self.last_input_at = max(self.last_input_at, at)

    def note(self, payload: Note, at: Moment) -> None:
        self.step.note(payload, at)
        self.step.extend_to(at)

    def next_turn(self, by: Moment, sent: Moment | None = None) -> Step:
        """Starts a turn when its request was `sent`, or at an estimate no later than `by`."""
        self.end_reply()
        start = (
            sent or min(max(self.last_input_at, (self.turn or self.step).latest), by).as_estimate
        )
        self._end_turn()
        self.turn = self.step.child(Turn(), start)
        self.has_replied, self._wants_tools = True, False
        return self.turn

    def replying(
        self, key: Any, at: Moment, *, model: Any, provider: Any = None, sent: Moment | None = None
    ) -> Reply | None:
        """The model call with this key, started if it is new, or None if it has ended already.

        One with no key goes on until the model is given something new.
        """
        reply = self.reply
        if (
            reply is None
            or reply.key != key
            or (key is None and self.last_input_at > reply.step.latest)
        ):
            if key is not None and not self._replies.is_new(key):
                return None
            turn = self.next_turn(at, sent)
            chat = turn.child(Chat(model=word(model), provider=word(provider)), turn.start)
            reply = self.reply = Reply(key=key, step=chat.begin())
            if self._steering:
                reply.result["input"] = [{"role": "user", "content": self._steering}]
                self._steering = []
            if self.outcome in ("failed", "cancelled"):  # The agent has gone on.
                self.conclude("abandoned" if self._stopped else None)
        reply.step.extend_to(at)
        return reply

    def end_reply(self) -> None:
        reply, self.reply = self.reply, None
        if reply is not None:
            self._wants_tools |= reply.result.get("finish_reason") in _ASKING_FOR_TOOLS
            self.input_tokens += (reply.usage and reply.usage.input) or 0
            output = [{"role": "assistant", "content": reply.parts}] if reply.parts else None
            result: dict[str, Any] = {"usage": reply.usage, "output": output}
            reply.step.end(**result | reply.result)

    def _end_turn(self) -> None:
        """Ends the turn, unless it has tools running. It then ends with the last of them."""
        turn, self.turn = self.turn, None
        if turn is not None and turn not in self._running:
            turn.end()

    def start_tool(
        self, name: Any, call_id: Any, arguments: Any, at: Moment, *, under: Step | None = None
    ) -> None:
        if call_id in self.calls:
            return
        tool = Tool(name=word(name), call_id=word(call_id))
        step = (under or self.turn or self.step).child(tool, at, input=arguments)
        self.calls[call_id] = Call(step=step, name=tool.name, arguments=arguments)
        self._wants_tools = True
        if step.source.live:
            step.begin()
        if self.turn is not None and under is None:
            self._running[self.turn] += 1
        if self._early and (early := self._early.pop(call_id, None)):
            early()

    def hosted_tool(self, name: Any, arguments: Any, at: Moment) -> None:
        """Adds a tool call that the provider ran in the course of a reply."""
        (self.turn or self.step).child(Tool(name=word(name)), at, input=arguments).end(
            at.as_estimate
        )

    def let_run(self, call_id: Any, at: Moment) -> None:
        """Moves a call's start to `at`, because until then it only waited, as for an approval."""
        if call := self.calls.get(call_id):
            call.step.move_start(at)

    def once_called(self, call_id: Any, read_result: Callable[[], object]) -> None:
        """Calls `read_result` once the call is known, since a result may be written first."""
        if call_id in self.calls:
            read_result()
        elif len(self._early) < _MOST_EARLY_RESULTS:
            self._early[call_id] = read_result
        else:
            self.step.source.report._skip("result without its call")

    def end_tool(
        self,
        call_id: Any,
        at: Moment,
        output: Any = None,
        *,
        outcome: Outcome = "done",
        error_type: str | None = None,
        exit_code: int | None = None,
        took_s: float | None = None,
    ) -> None:
        """Ends a tool call. An exit code other than 0 makes it a failure.

        `took_s` is the duration that the record states, which corrects the call's start.
        """
        result: dict[str, Any] = {"outcome": outcome, "output": output}
        if exit_code is not None:
            result["attributes"] = {PROCESS_EXIT_CODE: exit_code}
        if outcome == "failed" or (outcome == "done" and exit_code):
            error_type = error_type or ("nonzero_exit" if exit_code else "tool_error")
            result |= {"outcome": "failed", "error_type": error_type}
        took_s = 0 if outcome == "rejected" else took_s
        self.once_called(call_id, partial(self._close_tool, call_id, at, result, took_s))

    def _close_tool(
        self, call_id: Any, at: Moment, result: dict[str, Any], took_s: float | None = None
    ) -> None:
        step = self.calls.pop(call_id).step
        if took_s is not None:
            step.move_start(Moment(at.ns - int(took_s * 1e9), estimated=at.estimated))
        if step.transfer_to is not None:
            result |= {"transfer_to": step.transfer_to, "transfer_mode": "return_to_caller"}
        self.note_input(at)
        step.end(at, **result)
        if (turn := step.parent) is not None and turn in self._running:
            self._running[turn] -= 1
            if not self._running[turn]:
                del self._running[turn]
                if turn is not self.turn:
                    turn.end()

    def drop_tools(self, at: Moment) -> None:
        """Ends the calls that will never have a result."""
        outcome = "cancelled" if self.outcome == "cancelled" else "abandoned"
        for call_id in reversed(list(self.calls)):
            self._close_tool(call_id, at.as_estimate, {"outcome": outcome})

    def conclude(
        self,
        outcome: Outcome | None,
        stopped: StopReason | None = None,
        *,
        error_type: str | None = None,
        message: Any = None,
    ) -> None:
        """States the outcome, which a later record may still replace."""
        self.outcome, self._stopped = outcome, stopped
        self.result |= {"error_type": error_type, "error_message": message}

    def cancel(self, at: Moment) -> None:
        self.conclude("cancelled", "cancelled")
        self.step.extend_to(at)

    def fail(self, error_type: Any, message: Any, at: Moment) -> None:
        """Concludes that the run failed because the model's API did."""
        self.conclude("failed", error_type=word(error_type) or "api_error", message=message)
        self.step.extend_to(at)

    def exited(self, code: int | None) -> None:
        """Records the process's exit code. A bad code fails the run, whatever it printed."""
        if code is None:
            return
        self.result["attributes"] = {PROCESS_EXIT_CODE: code}
        if code > 0 and self.outcome in (None, "done", "abandoned"):
            self.conclude("failed", "error", error_type="nonzero_exit")
        elif code == 0 and self.outcome == "abandoned" and not self.calls:
            self.conclude("done")

    def end(self, at: Moment | None = None) -> None:
        """Ends the run, with whatever is still open in it."""
        if self.ended:
            return
        self.ended = True
        self.end_reply()
        last = max(at or self.last_input_at, self.step.latest, (self.turn or self.step).latest)
        last = max([last, *(call.step.start for call in self.calls.values())])
        if self.outcome is None:
            is_answered = self.has_replied and not (self._wants_tools or self.calls)
            self.outcome = "done" if is_answered else "abandoned"
        self.drop_tools(last)
        self._end_turn()
        for _ in self._early:
            self.step.source.report._skip("result without its call")
        if self._stopped is not None:
            self.step.note(Stopped(reason=self._stopped), last)
        self.step.end(last, outcome=self.outcome, **self.result)


def agent_under(
    above: Step,
    name: Any,
    at: Moment,
    *,
    prompt: Any = None,
    model: Any = None,
    outcome: Outcome | None = None,
) -> Agent:
    """Starts an agent beneath a step. If that step is a tool call, it becomes a transfer."""
    name = word(name) or "sub-agent"
    if isinstance(above.payload, Tool):
        above.transfer_to = name
    return Agent(above.child(Dispatch(name=name, model=word(model)), at, input=prompt), outcome)


def lone_agent(
    source: Source, name: str, at: Moment, *, key: Any, session: Any, model: Any = None
) -> Agent:
    """Starts the one agent of a stream, which counts as abandoned until a record ends it."""
    payload = Dispatch(name=name, model=word(model))
    return Agent(source.start(payload, at, key, session=word(session)), "abandoned")


def report_by_model(
    step: Step, totals: Iterable[tuple[str, Usage]], provider: str | None = None
) -> None:
    """Notes a file's own totals for each model, which may include calls with no record."""
    for model, usage in totals:
        step.note(UsageReport(**asdict(usage), model=model, provider=provider), step.latest)
