"""One small run on DSPy."""

import re

from support.refund_run import ANSWER, ANSWERS, ASKS, MODEL, QUESTION, SYSTEM, Cases, lookup, refund


def dspy_model(model, **options):
    import dspy

    where = {"api_base": model.url, "api_key": "unused", "num_retries": 0}
    return dspy.LM(f"openai/{MODEL}", model_type="chat", **where, **{"cache": False, **options})


class TestDSPy(Cases):
    """DSPy's default engine has its own HTTP client, so tracing `openai` adds nothing."""

    module, integrations = "dspy", ("dspy",)
    submits = ANSWERS._replace(text=None, calls=(("call_ends", "submit", {"answer": ANSWER}),))
    replies = (ASKS, submits)

    def run(self, tel, model):
        import dspy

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
