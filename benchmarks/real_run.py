"""A run as people write it, against the same spans made by hand on the SDK."""

import json

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.trace import SpanKind

from benchmarks.measuring import Figure, compare
from benchmarks.texts import prose
from runspan import Privacy, Telemetry, Usage

TURNS, MESSAGE_CHARS = 5, 500
TOOLS = ("lookup", "track")


class Encoding(SpanProcessor):
    """Does the work of an OTLP exporter, short of sending."""

    def __init__(self):
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.spans = []

    def on_end(self, span):
        self.spans.append(span)

    def send(self):
        spans, self.spans = self.spans, []
        encode_spans(spans).SerializeToString()
        return spans


def message(role):
    return {"role": role, "content": prose(MESSAGE_CHARS)}


def look_up(order):
    return {"order": order, "state": "sent"}


def with_runspan(content):
    output = Encoding()
    tel = Telemetry(output.provider, privacy=Privacy(content=content, tool_content=content))
    run = on_telemetry(tel)
    return lambda: run() or output.send()


def on_telemetry(tel):
    tools = [tel.tool(name)(look_up) for name in TOOLS]

    def run():
        messages = [message("user")]
        with tel.dispatch("helper", input=messages) as agent:
            for turn in range(TURNS):
                with tel.turn():
                    with tel.chat("m", provider="openai", input=messages) as chat:
                        answer = message("assistant")
                        chat.record(output=answer, usage=Usage(100, 10), finish_reason="stop")
                    for tool in tools:
                        tool(f"A-{turn}")
                messages = [*messages, answer, message("user")]
            agent.record(output=answer)

    return run


def by_hand(content):
    output = Encoding()
    run = on_provider(output.provider, content)
    return lambda: run() or output.send()


def on_provider(provider, content):
    tracer = provider.get_tracer("by hand")
    plain = {span.name: dict(span.attributes) for span in with_runspan(content=False)()}

    def span(name, kind=SpanKind.INTERNAL):
        return tracer.start_as_current_span(name, kind=kind, attributes=plain[name])

    def dump(span, key, value):
        if content:
            span.set_attribute(key, json.dumps(value))

    def run():
        messages = [message("user")]
        with span("invoke_agent helper") as agent:
            dump(agent, "gen_ai.input.messages", messages)
            for turn in range(TURNS):
                with span("turn"):
                    with span("chat m", SpanKind.CLIENT) as chat:
                        dump(chat, "gen_ai.input.messages", messages)
                        answer = message("assistant")
                        dump(chat, "gen_ai.output.messages", [answer])
                    for name in TOOLS:
                        with span(f"execute_tool {name}") as tool:
                            dump(tool, "gen_ai.tool.call.arguments", {"order": f"A-{turn}"})
                            dump(tool, "gen_ai.tool.call.result", look_up(f"A-{turn}"))
                messages = [*messages, answer, message("user")]
            dump(agent, "gen_ai.output.messages", [answer])

    return run


def real_run(size):
    for content, against in ((False, "by hand"), (True, "by hand with `json.dumps`")):
        ours, theirs = with_runspan(content), by_hand(content)
        assert [span.name for span in ours()] == [span.name for span in theirs()]
        times = compare(size, ours, theirs, calls=10)
        work = f"A run of 21 spans, content {'on' if content else 'off'} / the same {against}"
        yield Figure(work, *times, "µs")


ROWS = [real_run]
