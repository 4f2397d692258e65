"""The cost of one scope."""

import contextvars
import gc
import tempfile
import threading
import tracemalloc
import weakref
from pathlib import Path

from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from benchmarks.measuring import Figure, Unavailable, compare, interleaved, microseconds, provider
from runspan import Privacy, Telemetry, Usage
from runspan.sinks import FileSink
from runspan.testing import capture

CONTENT = Privacy(content=True, tool_content=True)


def inside(outer, work):
    """`work`, run with `outer` as the current span or scope."""
    context = contextvars.copy_context()
    context.run(outer.__enter__)

    def run():
        context.run(work)

    weakref.finalize(run, context.run, outer.__exit__, None, None, None)
    return run


def tool_scope(tel, root=False, **options):
    def work():
        with tel.tool("lookup", call_id="call_1", **options):
            pass

    return work if root else inside(tel.dispatch("helper"), work)


def bare_span(root):
    with capture() as cap:
        tool_scope(cap.telemetry, root)()
    name, attributes = cap.spans[0].name, dict(cap.spans[0].attributes)
    tracer = provider().get_tracer("bare")

    def work():
        with tracer.start_as_current_span(name, attributes=attributes):
            pass

    return work if root else inside(tracer.start_as_current_span("agent"), work)


def tool(size):
    for root, where in ((False, "in a run"), (True, "as a run of its own")):
        times = compare(size, tool_scope(Telemetry(provider()), root), bare_span(root))
        yield Figure(f"Tool scope {where} / bare SDK span", *times, "µs")


def libraries(size):
    try:
        import logfire
        from opentelemetry.util.genai.handler import TelemetryHandler
    except ImportError:
        raise Unavailable("needs logfire and opentelemetry-util-genai") from None
    tracers = provider()
    handler = TelemetryHandler(tracer_provider=tracers)
    fire = logfire.configure(local=True, send_to_logfire=False, console=False, metrics=False)

    def util():
        with handler.tool("lookup", tool_call_id="call_1"):
            pass

    def span():
        with fire.span("execute_tool {name}", name="lookup", call_id="call_1"):
            pass

    util = inside(tracers.get_tracer("bare").start_as_current_span("agent"), util)
    ours, *theirs = compare(
        size, tool_scope(Telemetry(provider())), util, inside(fire.span("agent"), span)
    )
    for name, time in zip(("opentelemetry-util-genai", "logfire"), theirs, strict=True):
        yield Figure(f"Tool scope / {name}", ours, time, "µs")


def idle(size):
    big = {"text": "x" * 2**20}
    sampled, *idle = compare(
        size,
        tool_scope(Telemetry(provider())),
        tool_scope(Telemetry(provider(ALWAYS_OFF), privacy=CONTENT), input=big),
        tool_scope(Telemetry(privacy=CONTENT), input=big),
    )
    for name, time in zip(("Unsampled", "With no SDK"), idle, strict=True):
        yield Figure(f"{name}, 1 MB input / sampled tool scope", time, sampled, "µs")


def sinks(size):
    release = threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        plain, both, nothing, stuck = (Telemetry(provider(), on_error=id) for _ in range(4))
        both.attach(FileSink(Path(folder, "trace.jsonl")))
        both.attach(lambda envelope: None, detach="forget")
        nothing.attach(lambda envelope: None, detach="forget")
        stuck.attach(lambda envelope: release.wait(), detach="forget")

        def sampler(tel):
            work = tool_scope(tel)

            def sample():
                time = microseconds(work, size(200))
                tel.flush(0 if tel is stuck else 10)
                return time

            return sample

        times = interleaved([*map(sampler, (both, plain, stuck, nothing))], size(61, 1))
        release.set()
        assert both.close().dropped == 0
    yield Figure("With a file sink and a queued sink / no sinks", *times[:2], "µs")
    yield Figure("With a sink that blocks for ever / one that returns", *times[2:], "µs")


def open_runs(size):
    def with_open(count):
        tel = Telemetry(provider())
        works = [tool_scope(tel) for _ in range(count)]
        turns = iter(works * (1 + 20_000 // count))
        return lambda: next(turns)()

    times = compare(size, with_open(size(10_000, 20)), with_open(10))
    yield Figure("Scope with 10,000 runs open / with 10", *times, "µs")


def memory(size):
    tel = Telemetry(provider(), privacy=CONTENT)

    def run():
        with tel.dispatch("helper", input="Where is it?", session="s"):
            tel.chat("m", input="Where is it?").start().end(output="Here", usage=Usage(9, 1))
            tel.tool("lookup", call_id="call_1", input={"id": 1}).start().end(output="Here")

    before, after = _retained(run, size(20_000), size(200_000, 4))
    yield Figure("Memory after 200,000 runs / after 20,000", after, before, "MB")


def _retained(work, first, last):
    tracemalloc.start()
    sizes = []
    for count in (first, last - first):
        microseconds(work, count)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0] / 1e6)
    tracemalloc.stop()
    return sizes


ROWS = [tool, libraries, idle, sinks, open_runs, memory]
