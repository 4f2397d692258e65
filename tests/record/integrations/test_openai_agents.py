"""Handoffs, guardrails and sub-agents of the Agents SDK and its like."""

import asyncio
from types import SimpleNamespace

import pytest
from support.frameworks import FRAMEWORKS, OpenAIAgents
from support.traced import is_error


def test_openai_agents_handoff_is_no_error(cap, tel, model):
    billing = OpenAIAgents(name="billing", responses=False)
    first = OpenAIAgents(handoffs=[billing.agent])
    tel.instrument("openai_agents")
    model.script.append([("c1", "transfer_to_billing", {})])
    asyncio.run(first.run())
    agents = [line for line in cap.tree().splitlines() if "invoke_agent" in line]
    assert agents == ["  invoke_agent helper", "  invoke_agent billing"]
    assert cap.named("agent.handoff")
    assert (cap.total("gen_ai.usage.input_tokens"), any(map(is_error, cap.spans))) == (200, False)


def test_openai_agents_guardrail_that_trips_is_a_permission(cap, tel, model):
    sdk = pytest.importorskip("agents")

    @sdk.input_guardrail(run_in_parallel=False)
    def on_topic(context, agent, given):
        return sdk.GuardrailFunctionOutput(None, tripwire_triggered=True)

    agent = OpenAIAgents(input_guardrails=[on_topic])
    tel.instrument("openai_agents")
    with pytest.raises(sdk.InputGuardrailTripwireTriggered):
        asyncio.run(agent.run())
    assert cap.notes("guardrail.check", "runspan.permission") == [
        {"runspan.permission.verdict": "halt", "runspan.permission.rule_id": "on_topic"}
    ]


def test_openai_agents_payload_that_is_not_understood_costs_only_that(cap, tel, model):
    tracing = pytest.importorskip("agents.tracing")
    tracing.set_trace_processors([])
    tel.instrument("openai_agents")
    with tracing.trace("w"), tracing.response_span() as span:
        span.span_data.response = SimpleNamespace()
    assert cap.tree() == "invoke_workflow w\n  chat"
    assert cap.reported()


@pytest.mark.parametrize(("name", "framework"), FRAMEWORKS.items())
def test_sub_agent_is_under_the_tool_that_ran_it(cap, tel, model, name, framework):
    inner = framework()

    async def delegate() -> str:
        """Asks a colleague."""
        return await inner.run()

    tel.instrument(name)
    model.script.append([("c1", "delegate", {})])
    asyncio.run(framework(delegate).run())
    sub_agent, agent = cap.named("invoke_agent helper")
    assert sub_agent.parent.span_id == cap.span("execute_tool delegate").context.span_id
    assert agent.attributes["runspan.usage.input_tokens"] == 300
    assert cap.total("gen_ai.usage.input_tokens") == 300
