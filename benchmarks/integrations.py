"""What each other integration adds per span, on the agents and the model of the tests.

A row needs its library. The model is a server on loopback, whose thread is not timed.
"""

import asyncio
import importlib
import os
import time
from statistics import median

from opentelemetry.sdk.trace import SpanProcessor

from benchmarks.measuring import Figure, Unavailable, provider, samples_of
from runspan import Telemetry

ASKED = {"model": "m", "messages": [{"role": "user", "content": "Help"}]}
MODULES = {
    "google_genai": "google.genai",
    "bedrock": "boto3",
    "llama_index": "llama_index.llms.openai",
}
CALLS = 5


class Counting(SpanProcessor):
    spans = 0

    def on_end(self, span):
        self.spans += 1


def lookup(order: str) -> str:
    """Finds an order."""
    return "sent"


def openai():
    from openai import OpenAI

    create = OpenAI().chat.completions.create
    return lambda: create(**ASKED)


def anthropic():
    from anthropic import Anthropic

    create = Anthropic().messages.create
    return lambda: create(max_tokens=9, **ASKED)


def google_genai():
    from google import genai

    client = genai.Client()
    return lambda: client.models.generate_content(model="m", contents="Help")


def bedrock():
    import boto3

    client = boto3.client("bedrock-runtime")
    messages = [{"role": "user", "content": [{"text": "Help"}]}]
    return lambda: client.converse(modelId="m", messages=messages)


def agent_on(name, model):
    from support.more_frameworks import MORE_FRAMEWORKS

    agent = MORE_FRAMEWORKS[name](lookup, Telemetry(tracer=provider().get_tracer("application")))
    calls = [[(f"c{number}", "lookup", {"order": f"A-{number}"})] for number in range(CALLS)]

    def run():
        model.script.clear()
        model.script.extend([*calls, getattr(agent, "answer", "Done")])
        asyncio.run(agent.run())

    return run


CLIENTS = {client.__name__: client for client in (openai, anthropic, google_genai, bedrock)}
AGENTS = ("litellm", "mcp", "claude_agent_sdk", "llama_index", "crewai", "dspy")


def _row(name):
    def row(size):
        try:
            importlib.import_module(MODULES.get(name, name))
        except ImportError:
            raise Unavailable("needs its library") from None
        from support.models import ModelServer

        model, tracers, counted = ModelServer(), provider(), Counting()
        os.environ.update(model.variables())
        tracers.add_span_processor(counted)
        tel = Telemetry(tracers)
        work = CLIENTS[name]() if name in CLIENTS else agent_on(name, model)

        def timed():
            work()  # Switching an integration on or off empties the interpreter's caches.
            counted.spans, start = 0, time.thread_time()
            for _ in range(CALLS if name in CLIENTS else 1):
                work()
            return (time.thread_time() - start) * 1e6

        def traced():
            instrumentation = tel.instrument(name)
            took = timed()
            instrumentation.uninstrument()
            return took, counted.spans

        plain, with_spans = samples_of([timed, traced], size(101, 1))
        model.stop()
        spans = with_spans[0][1]
        added = median(took - base for (took, _), base in zip(with_spans, plain, strict=True))
        work_per_span = median(plain) / spans
        yield Figure(
            f"`{name}` per span / its own work per span", added / spans, work_per_span, "µs"
        )

    row.__name__ = name
    return row


ROWS = list(map(_row, (*CLIENTS, *AGENTS)))
