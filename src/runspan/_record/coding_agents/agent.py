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
    step: Step
    name: str | None
    arguments: Any


class Reply(msgspec.Struct, eq=False, kw_only=True):
    """One model call, which several records may tell of. `result` has what it will end with."""

    key: Any
    step: Step
    usage: Usage | None = None
    parts: list[Any] = []
    result: dict[str, Any] = {}

    def count(self, usage: Usage | None) -> None:
        """Records repeat running figures. Counts that are all zero are unknown."""
        if usage is not None and (usage.input or usage.output) and usage != self.usage:
            self.usage = larger(self.usage, usage)


class Agent:
    """`result` gathers the fields with which the dispatch will end.

    Unless `conclude` states its outcome, it is done if its last reply asked for no tool.
    """

    def __init__(self, step: Step, outcome: Outcome | None = None) -> None:
        self.step = step.begin()
        self.turn: Step | None = None
        self.reply: Reply | None = None
        self.calls: dict[Any, Call] = {}
        self.result: dict[str, Any] = {}
        self.heard = step.start  # when the model was last given something to answer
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
        return agent_under(call.step if call else self.step, name, at, **more)

    def unseen_sub_agent(self, call: Call, name: Any, until: Moment) -> None:
        """One that is known to have run, and left no records here."""
        unseen = self.sub_agent(call, name, call.step.start.guessed, outcome="done")
        unseen.result["usage_complete"] = False
        unseen.end(until.guessed)

    def steer(self, text: Any) -> None:
        """What the user types while the agent works goes to the model with its next request."""
        if text:
            self._steering.append({"type": "text", "text": text})

    def hear(self, at: Moment) -> None:
        self.heard = max(self.heard, at)

    def note(self, payload: Note, at: Moment) -> None:
        self.step.note(payload, at)
        self.step.reach(at)

    def next_turn(self, by: Moment, sent: Moment | None = None) -> Step:
        """Where the file does not say when the request was `sent`, that is estimated."""
        self.end_reply()
        start = sent or min(max(self.heard, (self.turn or self.step).latest), by).guessed
        self._end_turn()
        self.turn = self.step.child(Turn(), start)
        self.has_replied, self._wants_tools = True, False
        return self.turn

    def replying(
        self, key: Any, at: Moment, *, model: Any, provider: Any = None, sent: Moment | None = None
    ) -> Reply | None:
        """The model call of this key, or None if it has been counted already.

        One with no key goes on until the model is given something new.
        """
        reply = self.reply
        if reply is None or reply.key != key or (key is None and self.heard > reply.step.latest):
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
        reply.step.reach(at)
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
        """A turn that has tools running ends with the last of them."""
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
        """One that the provider ran in the course of a reply."""
        (self.turn or self.step).child(Tool(name=word(name)), at, input=arguments).end(at.guessed)

    def let_run(self, call_id: Any, at: Moment) -> None:
        """The time until now went on waiting, as for an approval, and is not the tool's."""
        if call := self.calls.get(call_id):
            call.step.move_start(at)

    def once_called(self, call_id: Any, read_result: Callable[[], object]) -> None:
        """A result can be written before its call."""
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
        """A command that exits with a code other than 0 has failed, whatever its flag says."""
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
        self.hear(at)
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
            self._close_tool(call_id, at.guessed, {"outcome": outcome})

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
        self.step.reach(at)

    def fail(self, error_type: Any, message: Any, at: Moment) -> None:
        """The model's API has given up."""
        self.conclude("failed", error_type=word(error_type) or "api_error", message=message)
        self.step.reach(at)

    def exited(self, code: int | None) -> None:
        """A process that exits badly has not done its job, whatever it printed."""
        if code is None:
            return
        self.result["attributes"] = {PROCESS_EXIT_CODE: code}
        if code > 0 and self.outcome in (None, "done", "abandoned"):
            self.conclude("failed", "error", error_type="nonzero_exit")
        elif code == 0 and self.outcome == "abandoned" and not self.calls:
            self.conclude("done")

    def end(self, at: Moment | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        self.end_reply()
        last = max(at or self.heard, self.step.latest, (self.turn or self.step).latest)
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
    """If a tool call is `above` it, that call is a transfer."""
    name = word(name) or "sub-agent"
    if isinstance(above.payload, Tool):
        above.transfer_to = name
    return Agent(above.child(Dispatch(name=name, model=word(model)), at, input=prompt), outcome)


def lone_agent(
    source: Source, name: str, at: Moment, *, key: Any, session: Any, model: Any = None
) -> Agent:
    """The one agent of a stream, which is not done until it says so."""
    payload = Dispatch(name=name, model=word(model))
    return Agent(source.start(payload, at, key, session=word(session)), "abandoned")


def report_by_model(
    step: Step, totals: Iterable[tuple[str, Usage]], provider: str | None = None
) -> None:
    """Notes a file's own totals, which can hold calls that have no record."""
    for model, usage in totals:
        step.note(UsageReport(**asdict(usage), model=model, provider=provider), step.latest)
