"""One small run on DSPy."""

import re

import pytest
from support.models import ModelServer, Said
from support.needs import python
from support.refund_run import (
    ANSWER,
    ANSWERS,
    ASKS,
    MODEL,
    QUESTION,
    SYSTEM,
    Cases,
    billed,
    lookup,
    refund,
    roots,
    tokens,
    tools,
)


def dspy_model(model, **options):
    import dspy

    where = {"api_base": model.url, "api_key": "unused", "num_retries": 0}
    return dspy.LM(f"openai/{MODEL}", model_type="chat", **where, **{"cache": False, **options})


def calls_tools_natively():
    dspy = pytest.importorskip("dspy")
    return "finish" not in dspy.ReAct("question -> answer", tools=[lookup]).tools


def test_react_that_names_its_tools_in_text_is_traced(recorded, request):
    if calls_tools_natively():
        pytest.skip("this release's ReAct has native tool calls")
    import dspy

    def said(**fields):
        text = "".join(f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in fields.items())
        return Said(input=100, output=10, text=text)

    replies = iter(
        [
            said(next_thought="Look", next_tool_name="lookup", next_tool_args='{"order_id": "7"}'),
            said(next_thought="Done", next_tool_name="finish", next_tool_args="{}"),
            said(reasoning="It is known", answer=ANSWER),
        ]
    )
    model = ModelServer(lambda request: next(replies))
    request.addfinalizer(model.stop)
    _, spans = recorded("dspy")
    with dspy.context(lm=dspy_model(model)):
        assert dspy.ReAct("question -> answer", tools=[lookup])(question=QUESTION).answer == ANSWER
    assert (len(roots(spans())), tokens(spans())) == (1, billed(model.replies))
    assert ("lookup", "done") in tools(spans(), "runspan.outcome")


class TestDSPy(Cases):
    """DSPy's default engine has its own HTTP client, so tracing `openai` adds nothing."""

    module, integrations = "dspy", ("dspy",)
    submits = ANSWERS._replace(text=None, calls=(("call_ends", "submit", {"answer": ANSWER}),))
    replies = (ASKS, submits)

    def run(self, tel, model):
        import dspy

        if not calls_tools_natively():
            pytest.skip("this release's ReAct has no native tool calls")
        model.script = lambda request: self.submits if "call_works" in request else ASKS
        agent = dspy.ReAct(dspy.Signature("question -> answer", SYSTEM), tools=[lookup, refund])
        adapter = dspy.ChatAdapter(use_native_function_calling=True)
        with dspy.context(lm=dspy_model(model), adapter=adapter):
            answer = agent(question=QUESTION).answer
        # The model is sent the failed tool's traceback, and any callback changes a frame of it.
        for message in model.requests[-1]["messages"]:
            if message["role"] == "tool":
                message["content"] = re.sub(r"\n  .*", "", message["content"])
        return answer


def test_it_has_its_tokens_where_dspy_loads_its_client_only_at_the_first_call(model):
    pytest.importorskip("dspy")
    code = """
    import dspy
    from runspan.testing import capture
    with capture() as cap:
        cap.telemetry.instrument("dspy")
        dspy.LM("openai/m", model_type="chat", cache=False)("Hello")
    print(sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in cap.spans))
    """
    assert python(code=code).stdout.split()[-1] == "100"
