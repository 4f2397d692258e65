"""A framework's retries are attempts."""

import asyncio

import pytest
from support.frameworks import PydanticAI
from support.traced import is_error


def test_langgraph_nodes_are_tasks_and_retries_are_attempts(cap, tel):
    graphs = pytest.importorskip("langgraph.graph")
    from langgraph.types import RetryPolicy

    failures = [ConnectionError()]

    def flaky(state):
        if failures:
            raise failures.pop()
        tel.tool("inner").start().end()
        return state

    graph = graphs.StateGraph(dict).add_node("plan", lambda state: state)
    graph.add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph.set_entry_point("plan").add_edge("plan", "flaky")
    tel.instrument("langgraph")
    assert graph.compile(name="job").invoke({"a": 1}) == {"a": 1}
    assert cap.tree().splitlines() == [
        "invoke_workflow job",
        "  task plan",
        "  task flaky",
        "    attempt [failed]",
        "    attempt",
        "      execute_tool inner",
    ]


def test_pydantic_ai_retry_is_a_second_attempt_and_a_follow_up_a_new_trace(cap, tel, model):
    sdk = pytest.importorskip("pydantic_ai")

    def guess(number: int) -> str:
        if number < 2:
            raise sdk.ModelRetry("higher")
        return "right"

    agent = PydanticAI(guess).agent
    tel.instrument("pydantic_ai")
    model.script += [[("c1", "guess", {"number": 1})], [("c2", "guess", {"number": 2})]]

    async def main():
        await agent.run("Again", message_history=(await agent.run("Guess")).all_messages())

    asyncio.run(main())
    attempts = [(s.attributes["runspan.attempt.number"], is_error(s)) for s in cap.named("attempt")]
    assert attempts == [(1, True), (2, False)]
    assert len({span.context.trace_id for span in cap.spans}) == 2
