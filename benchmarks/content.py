"""The cost of capturing content."""

import itertools
import json
import tracemalloc

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from benchmarks.measuring import Figure, interleaved, microseconds, provider
from benchmarks.scopes import CONTENT, inside
from benchmarks.texts import prose
from runspan import Privacy, Telemetry
from runspan.testing import capture


def message(index, chars):
    return {"role": ("user", "assistant")[index % 2], "content": prose(chars)}


def chat(size):
    tel, tracer = Telemetry(provider(), privacy=CONTENT), provider().get_tracer("bare")
    with capture() as cap:
        cap.telemetry.chat("m", provider="openai").start().end()
    attributes = dict(cap.spans[0].attributes)
    del attributes["runspan.run.id"]

    def traced(messages):
        with tel.chat("m", provider="openai", input=messages):
            pass

    def bare(messages):
        dumped = {**attributes, "gen_ai.input.messages": json.dumps(messages)}
        with tracer.start_as_current_span("chat m", attributes=dumped):
            pass

    texts = [message(index, 520) for index in range(20)]
    serial = itertools.count()

    def renewed(count):
        fresh = [{**old, "content": f"{next(serial)} {old['content']}"} for old in texts[:count]]
        return texts[count:] + fresh

    def sampler(work, outer, new):
        waiting = []
        run = inside(outer, lambda: work(waiting.pop()))

        def sample():
            waiting.extend(renewed(new) for _ in range(size(100)))
            return microseconds(run, len(waiting))

        return sample

    for new, which in ((2, "2 of 20 new"), (20, "all new")):
        samplers = [
            sampler(traced, tel.dispatch("helper"), new),
            sampler(bare, tracer.start_as_current_span("agent"), new),
        ]
        times = interleaved(samplers, size(41, 1))
        yield Figure(f"Chat, 11 kB of messages, {which} / span with `json.dumps`", *times, "µs")


def long_run(size):
    def last_chat(turns, history):
        tel = Telemetry(provider(), privacy=Privacy(content=True, history=history))
        messages, agent = [], tel.dispatch("helper").start()

        def turn():
            messages.append(message(len(messages), 1000))
            return microseconds(lambda: tel.chat("m", input=messages, parent=agent).start().end())

        for _ in range(turns - 15):
            turn()
        return turn

    for history in ("all", "new"):
        turns = [last_chat(size(2000, 20), history), last_chat(size(200, 16), history)]
        times = interleaved(turns, size(29, 1))
        yield Figure(f'Chat 2,000 of a run / chat 200, `history="{history}"`', *times, "µs")


def exported_bytes(size):
    messages = []
    with capture(privacy=Privacy(content=True, history="new")) as cap, cap.telemetry.dispatch("a"):
        for turn in range(size(200)):
            messages.append(message(2 * turn, 500))
            with cap.telemetry.turn(), cap.telemetry.chat("m", input=messages) as call:
                messages.append(message(2 * turn + 1, 500))
                call.record(output=messages[-1])
    sizes = encode_spans(cap.spans).ByteSize() / 1e3, len(json.dumps(messages)) / 1e3
    yield Figure('OTLP of 200 turns, `history="new"` / their messages', *sizes, "kB")


def big_result(size):
    tel = Telemetry(provider(), privacy=CONTENT)
    rows = [{"id": index, "text": "x" * 80} for index in range(size(200_000, 5_000))]

    def record():
        tel.tool("dump").start().end(output={"rows": rows})

    samplers = [lambda: microseconds(record), lambda: microseconds(lambda: json.dumps(rows))]
    times = [time / 1e3 for time in interleaved(samplers, size(7, 1))]
    yield Figure("Recording a 20 MB result / `json.dumps` of it", *times, "ms")
    tracemalloc.start()
    record()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Figure("Extra memory for that / its size", peak / 1e6, len(json.dumps(rows)) / 1e6, "MB")


ROWS = [chat, long_run, exported_bytes, big_result]
