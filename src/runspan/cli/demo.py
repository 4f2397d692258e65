"""`runspan demo`."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import click

from runspan._core.events import Retry, Usage
from runspan._record.scopes.scope import Scope
from runspan._record.telemetry import Telemetry
from runspan.cli import outputs
from runspan.cli.command_telemetry import opened

_QUESTION = "Where is order A-1, and can I still return it?"
_ANSWER = "It arrives on Friday, and you can return it within 30 days."
_TOOLS = {
    "find_order": ({"order_id": "A-1"}, {"status": "shipped", "arrives": "Friday"}, 0.03),
    "read_policy": ({"topic": "returns"}, {"days": 30}, 0.02),
}


@click.command("demo")
@outputs.options
def command(**given: Any) -> None:
    """Trace a small scripted agent and draw the result."""
    with opened(outputs.Outputs(**given)) as session:
        _run(session.telemetry)
    session.draw()
    raise click.exceptions.Exit(int(session.failed))


def _run(tel: Telemetry) -> None:
    with tel.workflow("support", session="demo", input=_QUESTION) as run:
        with tel.task("answer") as task:
            with suppress(TimeoutError), tel.attempt(), tel.dispatch("helper", input=_QUESTION):
                _call_model(tel, None, Usage())
            task.note(Retry(attempt=2, max_attempts=3, error_type="TimeoutError"))
            with tel.attempt() as attempt, tel.dispatch("helper", input=_QUESTION) as agent:
                _answer(tel, agent)
                attempt.record(satisfied=True)
        run.record(output=_ANSWER)
    tel.score("helpful", 1.0, evaluator="human", target=str(agent.ref))


def _answer(tel: Telemetry, agent: Scope) -> None:
    calls = [
        {"type": "tool_call", "id": f"call_{name}", "name": name, "arguments": arguments}
        for name, (arguments, _, _) in _TOOLS.items()
    ]
    with tel.turn() as turn, ThreadPoolExecutor() as pool:
        _call_model(tel, calls, Usage(input=812, output=64, cost=0.0017))
        list(pool.map(lambda name: _call_tool(tel, name, turn), _TOOLS))
    with tel.turn():
        text = [{"type": "text", "content": _ANSWER}]
        _call_model(tel, text, Usage(input=955, output=31, cache_read=768, cost=0.0006))
    agent.record(output=_ANSWER)
    tel.score("grounded", 0.92, evaluator="heuristic")


def _call_model(tel: Telemetry, parts: list[Any] | None, usage: Usage) -> None:
    with tel.chat("scripted-1", provider="demo", input=_QUESTION) as chat:
        time.sleep(0.04)
        if parts is None:
            raise TimeoutError("the model did not answer")
        chat.record(output=[{"role": "assistant", "parts": parts}], usage=usage)


def _call_tool(tel: Telemetry, name: str, turn: Scope) -> None:
    arguments, result, seconds = _TOOLS[name]
    with tel.tool(name, call_id=f"call_{name}", input=arguments, parent=turn) as tool:
        time.sleep(seconds)
        tool.record(output=result)
