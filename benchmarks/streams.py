"""What runspan adds to a stream of each model API, through `connect` and the API's own client.

The model is a server on loopback, whose thread is not timed. It sends the whole stream at once, so
a block has many events. `benchmarks.per_run` measures a stream with one event in each block.
"""

import os
from functools import partial
from statistics import median

import runspan
from benchmarks.measuring import Figure, Unavailable, microseconds, samples_of
from benchmarks.sending import receiver
from benchmarks.texts import prose

ASKED = [{"role": "user", "content": "Help"}]


def _clients():
    """For each API, its integration and a function that opens a stream."""
    try:
        from anthropic import Anthropic
        from google import genai
        from openai import OpenAI
    except ImportError:
        raise Unavailable("needs openai, anthropic and google-genai") from None
    openai, anthropic, google = OpenAI(), Anthropic(), genai.Client()
    streamed = {"model": "m", "stream": True}
    return {
        "Chat Completions": (
            "openai",
            lambda: openai.chat.completions.create(messages=ASKED, **streamed),
        ),
        "Responses": ("openai", lambda: openai.responses.create(input=ASKED, **streamed)),
        "Messages": (
            "anthropic",
            lambda: anthropic.messages.create(messages=ASKED, max_tokens=9, **streamed),
        ),
        "Gemini": (
            "google_genai",
            lambda: google.models.generate_content_stream(model="m", contents="Help"),
        ),
    }


def _milliseconds(open_stream):
    def read():
        for _ in open_stream():
            pass

    read()  # Switching an integration on or off empties the interpreter's caches.
    return microseconds(read) / 1000


def _traced(tel, integration, open_stream):
    instrumentation = tel.instrument(integration)
    took = _milliseconds(open_stream)
    instrumentation.uninstrument()
    return took


def streams(size):
    from support.models import USUAL, ModelServer

    answer = prose(size(2000, 20))  # The model sends two characters in each chunk.
    with receiver() as (url, _), ModelServer(lambda _: USUAL._replace(text=answer)) as model:
        os.environ.update(model.variables())
        clients = _clients()
        for content in (False, True):
            privacy = runspan.Privacy(content=content)
            with runspan.connect("otlp", endpoint=url, privacy=privacy) as tel:
                for api, (integration, open_stream) in clients.items():
                    samplers = [
                        partial(_milliseconds, open_stream),
                        partial(_traced, tel, integration, open_stream),
                    ]
                    plain, traced = samples_of(samplers, size(31, 1))
                    added = median(ours - base for ours, base in zip(traced, plain, strict=True))
                    switch = "on" if content else "off"
                    work = f"Added to 1,000 chunks of {api}, content {switch} / the client's own"
                    yield Figure(work, added, median(plain), "ms")


ROWS = [streams]
