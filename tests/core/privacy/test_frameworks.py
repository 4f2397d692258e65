"""Prompts and tool values stay behind their own switches in frameworks' objects."""

import asyncio
import json
from contextlib import suppress
from typing import Annotated

import pytest
from support.leaks import (
    ARGUMENTS,
    CONTENT_ONLY,
    PW,
    RESULT,
    everything,
    has_a_secret,
    table,
)

from runspan import Privacy

TOOLS_ONLY = Privacy(content=False, tool_content=True)
PROMPT, SYSTEM = "my confidential question", "our confidential instructions"


def run_pydantic_ai(wrap, body):
    pytest.importorskip("pydantic_ai")
    from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def look(ctx: RunContext, city: str):
        return body(ctx)

    script = iter([ToolCallPart("look", {"city": "Oslo"}, "c1"), TextPart("done")])
    model = FunctionModel(lambda messages, info: ModelResponse([next(script)]))
    asyncio.run(Agent(model, instructions=SYSTEM, tools=[wrap(look)]).run(PROMPT))


def run_openai_agents(wrap, body):
    agents = pytest.importorskip("agents")
    from agents.testing import ScriptedModel, assistant_message, function_call

    def look(ctx: agents.RunContextWrapper, city: str):
        return body(ctx)

    agents.set_trace_processors([])
    model = ScriptedModel(
        [[function_call("look", {"city": "Oslo"}, call_id="c1")], [assistant_message("done")]]
    )
    agent = agents.Agent(
        "a", instructions=SYSTEM, model=model, tools=[agents.function_tool(wrap(look))]
    )
    return asyncio.run(agents.Runner.run(agent, PROMPT))


def run_langgraph(wrap, body, injected):
    pytest.importorskip("langgraph")
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime

    class State(MessagesState):
        question: str

    hints = {
        "state": Annotated[dict, InjectedState],
        "messages": Annotated[list, InjectedState("messages")],
        "question": Annotated[str, InjectedState("question")],
        "runtime": ToolRuntime,
    }

    def look(city: str, given: hints[injected]):
        """Looks at the sky."""
        return body(given)

    call = AIMessage("", tool_calls=[{"name": "look", "args": {"city": "Oslo"}, "id": "c1"}])
    graph = StateGraph(State).add_node("model", lambda state: {"messages": [call]})
    graph.add_node("tools", ToolNode([tool(wrap(look))], handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("model", "tools")
    graph.compile().invoke({"messages": [("system", SYSTEM), ("user", PROMPT)], "question": PROMPT})


RUNS = {
    "pydantic_ai": run_pydantic_ai,
    "openai_agents": run_openai_agents,
    **{
        f"langgraph {injected}": lambda wrap, body, injected=injected: run_langgraph(
            wrap, body, injected
        )
        for injected in ("state", "messages", "question", "runtime")
    },
}
HOW = pytest.mark.parametrize("how", ["decorator", "integration", "both"])


def run(recorded, name, how, privacy, body):
    pytest.importorskip({"openai_agents": "agents"}.get(name, name.split()[0]))
    tel, spans = recorded(*[name.split()[0]] * (how != "decorator"), privacy=privacy)
    RUNS[name]((lambda function: function) if how == "integration" else tel.tool(), body)
    return spans


def with_a_reply(messages):
    from langchain_core.messages import ToolMessage
    from langgraph.types import Command

    return Command(update={"messages": [*messages, ToolMessage("sunny", tool_call_id="c1")]})


class TestPromptsInToolValues:
    @HOW
    @pytest.mark.parametrize("name", RUNS)
    def test_an_injected_context_or_state_is_no_argument(self, recorded, name, how):
        spans = run(recorded, name, how, TOOLS_ONLY, lambda given: "sunny")
        assert "confidential" not in everything(spans)
        tools = everything(spans, "execute_tool look")
        assert "Oslo" in tools and "sunny" in tools

    @pytest.mark.parametrize("how", ["decorator", "integration"])
    @table(
        "name, body",
        {
            "Command": ("langgraph state", lambda state: with_a_reply(state["messages"])),
            "RunContextWrapper": ("openai_agents", lambda ctx: {"sky": "sunny", "run": ctx}),
            "Pydantic AI messages": (
                "pydantic_ai",
                lambda ctx: {"sky": "sunny", "log": list(ctx.messages)},
            ),
        },
    )
    def test_a_returned_conversation_needs_content(self, recorded, name, how, body):
        spans = run(recorded, name, how, TOOLS_ONLY, body)
        assert "confidential" not in everything(spans)
        assert "Oslo" in everything(spans, "execute_tool look")

    def test_so_do_messages_that_a_tool_was_not_given(self, recorded):
        messages = pytest.importorskip("langchain_core.messages")
        tel, spans = recorded(privacy=TOOLS_ONLY)
        tel.tool("t")(lambda: {"sky": "sunny", "messages": [messages.HumanMessage(PROMPT)]})()
        assert "confidential" not in everything(spans) and "sunny" in everything(spans)

    def test_so_does_a_sub_agent_s_whole_result(self, recorded):
        tel, spans = recorded(privacy=TOOLS_ONLY)
        tel.tool("delegate")(
            lambda: run_openai_agents(lambda function: function, lambda ctx: "sunny")
        )()
        assert spans() and "confidential" not in everything(spans)

    def test_a_graph_s_config_does_not_give_the_session_away(self, recorded):
        runnables = pytest.importorskip("langchain_core.runnables")
        from langchain_core.tools import tool

        tel, spans = recorded(privacy=TOOLS_ONLY)

        @tool(description="Looks at the sky.")
        @tel.tool()
        def look(city: str, config: runnables.RunnableConfig):
            return "sunny"

        look.invoke({"city": "Oslo"}, {"configurable": {"thread_id": "confidential-7"}})
        assert "confidential" not in everything(spans) and "Oslo" in everything(spans)

    def test_a_command_shows_the_reply_that_the_model_gets(self, recorded):
        spans = run(recorded, "langgraph messages", "integration", TOOLS_ONLY, with_a_reply)
        assert "sunny" in everything(spans, "execute_tool look")

    @table(
        "value",
        {
            "a chat service's messages": {"messages": [{"user": "U1", "text": "lunch?"}]},
            "names that frameworks also use": {
                "state": "Ohio",
                "context": "tax",
                "ctx": 1,
                "runtime": "3.12",
            },
            "a record with a role": [{"role": "admin", "content": "may edit"}],
        },
    )
    def test_a_tool_s_own_data_is_not_taken_for_a_prompt(self, recorded, value):
        tel, spans = recorded(privacy=TOOLS_ONLY)
        tel.tool("t")(lambda state, context: {"found": state})(value, "tax")
        assert json.loads(spans()[0].attributes[ARGUMENTS]) == {"state": value, "context": "tax"}
        assert json.loads(spans()[0].attributes[RESULT]) == {"found": value}


class TestToolValuesInContent:
    @table(
        "value",
        {
            "messages as JSON text": json.dumps(
                [{"role": "tool", "tool_call_id": "c", "content": "hidden"}]
            ),
            "stream chunks": [
                {"choices": [{"delta": {"tool_calls": [{"function": {"arguments": "hidden"}}]}}]}
            ],
        },
    )
    def test_a_raw_request_or_reply_needs_tool_content(self, recorded, value):
        tel, spans = recorded(privacy=CONTENT_ONLY)
        tel.chat("m", input=value).start().end(output=value)
        assert "hidden" not in everything(spans)

    def test_so_does_a_run_s_whole_result(self, recorded):
        tel, spans = recorded(privacy=CONTENT_ONLY)
        tel.workflow("w")(
            lambda: run_openai_agents(lambda function: function, lambda ctx: "sunny")
        )()
        assert "done" in spans()[0].attributes["gen_ai.output.messages"]
        assert "sunny" not in everything(spans) and "Oslo" not in everything(spans)


def hiding(word):
    return lambda text: text.replace(word, "X")


class TestRedactOfOneCall:
    @pytest.mark.parametrize("order", [(0, 1), (1, 0)])
    def test_overlapping_calls_keep_their_own_functions(self, recorded, order):
        tel, spans = recorded()
        names, both = ("ann", "bob"), {"who": "ann bob"}
        calls = [
            tel.tool("t", call_id=name, input=both, redact=hiding(name)).start() for name in names
        ]
        for index in order:
            calls[index].end(output=both)
        left = {
            s.attributes["gen_ai.tool.call.id"]: (s.attributes[ARGUMENTS], s.attributes[RESULT])
            for s in spans()
        }
        assert left == {"ann": ('{"who":"X bob"}',) * 2, "bob": ('{"who":"ann X"}',) * 2}

    def test_two_decorated_functions_of_one_name_keep_theirs_in_errors(self, recorded):
        tel, spans = recorded()

        @tel.tool("t", redact=hiding("ann" + "-7"))
        def outer(who):
            tel.tool("t", redact=hiding("bob"))(lambda: None)()
            raise ValueError(who)

        with suppress(ValueError):
            outer("ann" + "-7")
        assert "ann-7" not in everything(spans)

    @pytest.mark.parametrize("rule", ["function", "executed_arguments"])
    def test_an_error_is_redacted_on_the_scopes_above_too(self, recorded, rule):
        (tel, spans), word = recorded(), "ann" + "-7"
        redact = hiding(word) if rule == "function" else None
        with (
            suppress(ValueError),
            tel.dispatch("a"),
            tel.tool("t", input={}, redact=redact) as tool,
        ):
            if not redact:
                tool.record(executed_arguments={"who": word})
            raise ValueError(f"refused {word}")
        assert word not in everything(spans) and "refused" in everything(spans, "invoke_agent")

    def test_a_later_chat_repeats_each_call_under_its_own_function(self, recorded):
        tel, spans = recorded()
        with tel.dispatch("a"):
            for call_id, name in (("c1", "ann-7"), ("c2", "bob-7")):
                tel.tool("t", call_id=call_id, redact=hiding(name)).start().end(output=name)
            replies = [("c1", "ann-7 kept"), ("c2", "bob-7 kept")]
            messages = [
                {"role": "tool", "name": "t", "tool_call_id": i, "content": c} for i, c in replies
            ]
            tel.chat("m", input=messages).start().end()
        assert everything(spans, "chat").count("X kept") == 2

    @pytest.mark.parametrize(
        "later", [None, ["card"], hiding("ann")], ids=["none", "keys", "function"]
    )
    @pytest.mark.parametrize("invalid", [7, [7]], ids=["number", "list"])
    def test_an_invalid_one_withholds_its_own_call_alone(self, recorded, invalid, later):
        errors = []
        tel, spans = recorded(on_error=errors.append)
        tel.tool("t", redact=invalid).start().end(output={"v": "first"})
        tel.tool("t", redact=later).start().end(output={"v": "second"})
        assert errors and "first" not in everything(spans)
        assert spans()[1].attributes.get(RESULT) == '{"v":"second"}'

    def test_key_names_given_as_an_iterator_hold_for_every_call(self, recorded):
        tel, spans = recorded()
        look = tel.tool("t", redact=iter(["card"]))(lambda card: None)
        look("hidden"), look("hidden")
        assert len(spans()) == 2 and "hidden" not in everything(spans)


def failures_only(**more):
    return Privacy(**{"content": False, "tool_content": False, "failed_tool_content": True, **more})


def no_such_city(given=None):
    raise ValueError("no such " + "city")


class TestFailedToolContent:
    def test_a_failed_call_shows_its_redacted_arguments_as_they_began(self, recorded):
        tel, spans = recorded(privacy=failures_only())
        arguments = {"city": "Oslo", "password": PW, "card": "1"}
        with suppress(ValueError), tel.tool("t", input=arguments, redact=["card"]):
            arguments["city"] = "changed"
            no_such_city()
        assert json.loads(spans()[0].attributes[ARGUMENTS]) == {
            "city": "Oslo",
            "password": "REDACTED",
            "card": "REDACTED",
        }

    @table(
        "ending",
        {
            "an exception": {"error": ValueError(f"refused: password={PW}")},
            "a message": {"error": f"refused: password={PW}"},
            "a result": {"error": True, "output": {"why": "refused", "password": PW}},
        },
    )
    def test_it_shows_its_redacted_result_or_error(self, recorded, ending):
        tel, spans = recorded(privacy=failures_only())
        tel.tool("t").start().end(**ending)
        assert "refused" in everything(spans) and not has_a_secret(everything(spans))

    @pytest.mark.parametrize("outcome", ["done", "cancelled", "rejected", "paused"])
    def test_no_other_call_shows_anything_on_a_span_or_to_a_sink(self, recorded, outcome):
        (tel, spans), got = recorded(privacy=failures_only()), []
        tel.attach(got.append, tier="firehose")
        tel.tool("t", input={"city": "hidden"}).start().end(output="hidden", outcome=outcome)
        assert got and "hidden" not in everything(spans) + repr(got)

    def test_the_scopes_above_it_show_no_error_text(self, recorded):
        tel, spans = recorded(privacy=failures_only())
        with suppress(ValueError), tel.dispatch("a", input=PROMPT), tel.tool("t"):
            no_such_city()
        assert "no such city" in everything(spans, "execute_tool")
        assert "no such city" not in everything(spans, "invoke_agent") and PROMPT not in everything(
            spans
        )

    def test_a_code_runner_s_arguments_stay_in(self, recorded):
        tel, spans = recorded(privacy=failures_only())
        tel.tool("t", input={"code": "hidden"}, code_runner=True).start().end(error="refused")
        assert "hidden" not in everything(spans) and "refused" in everything(spans)

    def test_a_call_that_succeeded_is_in_no_message(self, recorded):
        tel, spans = recorded(privacy=failures_only(content=True))
        with tel.dispatch("a"):
            tel.tool("t", call_id="c1").start().end(output="hidden")
            tel.chat(
                "m", input=[{"role": "tool", "tool_call_id": "c1", "content": "hidden"}]
            ).start().end()
        assert "hidden" not in everything(spans)

    def test_with_tool_content_every_call_shows(self, recorded):
        tel, spans = recorded(privacy=failures_only(tool_content=True))
        for failed in (True, False):
            tel.tool("t", input={"city": "Oslo"}).start().end(error=failed)
        assert [span.attributes.get(ARGUMENTS) for span in spans()] == ['{"city":"Oslo"}'] * 2

    def test_it_is_off_by_default(self, recorded):
        tel, spans = recorded(privacy=TOOLS_ONLY)
        tel.tool("t", input={"city": "hidden"}).start().end(error="hidden")
        assert "hidden" not in everything(spans)

    @pytest.mark.parametrize("how", ["decorator", "integration"])
    @pytest.mark.parametrize("name", ["pydantic_ai", "openai_agents", "langgraph state"])
    def test_a_framework_s_failed_call_shows_without_the_prompt(self, recorded, name, how):
        def refuse(given):
            if name == "pydantic_ai":
                raise pytest.importorskip(name).ModelRetry("no such city")
            no_such_city()

        spans = run(recorded, name, how, failures_only(), refuse)
        tools = everything(spans, "execute_tool look")
        assert "Oslo" in tools and "confidential" not in everything(spans)
        # The Agents SDK gives its tracers what the model is told, and not the exception's text.
        assert "no such city" in tools or (name == "openai_agents" and "An error occurred" in tools)


@pytest.mark.parametrize("option", ["pii", "failed_tool_content"])
def test_a_new_switch_takes_only_a_boolean(option):
    assert getattr(Privacy(**{option: True}), option) is True
    with pytest.raises((TypeError, ValueError), match=option):
        Privacy(**{option: "false"})
