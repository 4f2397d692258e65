"""Awkward timing neither stalls nor changes the host."""

import os
import subprocess
import sys
import textwrap

import pytest

ENV = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "RUNSPAN_"))}


@pytest.fixture
def ran(tmp_path):
    """Runs a program to its end, and returns the finished process."""

    def run(source, *arguments):
        (tmp_path / "app.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "app.py", *arguments]
        options = {"env": ENV, "capture_output": True, "text": True, "timeout": 90}
        return subprocess.run(command, cwd=tmp_path, check=False, **options)

    return run


COLLECTING = """
import faulthandler, gc, sys
import runspan
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

reader = InMemoryMetricReader()
tel = runspan.Telemetry(TracerProvider(), meter_provider=MeterProvider([reader]))
{begin_a_stream}

def drop_one(frame, event, argument):
    if event == "call" and frame.f_code.co_name == "collect" and streams:
        streams.pop()
        gc.collect()

begin_a_stream()
gc.collect()
gc.freeze()
streams = [begin_a_stream() for _ in range(40)]
faulthandler.dump_traceback_later(30, exit=True)  # Each drop may wait half a second for a lock.
sys.setprofile(drop_one)
reader.get_metrics_data()
sys.setprofile(None)
faulthandler.cancel_dump_traceback_later()
"""
DECORATED = """
class Request:
    @tel.chat("m")
    def answer(self):
        yield from "ab"

def begin_a_stream():
    request = Request()
    request.stream = request.answer()
    next(request.stream)
    return request
"""
OPENAI = """
import httpx2, openai

def reply(request):
    event = b'data: {"model": "m", "choices": [{"index": 0, "delta": {"content": "a"}}]}\\n\\n'
    headers = {"content-type": "text/event-stream"}
    return httpx2.Response(200, headers=headers, content=iter([event] * 3))

http = httpx2.Client(transport=httpx2.MockTransport(reply))
client = openai.OpenAI(api_key="key", base_url="http://127.0.0.1:9/v1", http_client=http)
tel.instrument("openai")

def begin_a_stream():
    stream = client.chat.completions.create(model="m", messages=[], stream=True)
    next(stream)
    return stream
"""


BLOCK = """
def answer():
    with tel.chat("m"):
        yield from "ab"

def begin_a_stream():
    import contextvars
    contextvars.Context().run(next, stream := answer())
    return stream
"""

WATCHED = """
from runspan.integrations import Host, watched

def begin_a_stream():
    with Host(tel, "own").model_call(runspan.wire.CHAT_COMPLETIONS, {"model": "m"}) as call:
        stream = watched(iter([{"choices": [{"delta": {"content": "a"}}]}] * 2), call)
    next(stream)
    return stream
"""
STREAMS = {"decorated": DECORATED, "openai": OPENAI, "block": BLOCK, "watched": WATCHED}


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_half_read_stream_may_be_collected_while_metrics_are_read(ran, stream):
    """The collector may run at any allocation, also under one of the SDK's plain locks."""
    if stream is OPENAI:
        pytest.importorskip("httpx2")
    finished = ran(COLLECTING.format(begin_a_stream=stream))
    assert finished.returncode == 0, finished.stderr[:3000]


def test_time_limit_that_a_signal_handler_raises_reaches_the_application(ran):
    """As `signal.alarm` is used for time limits. It lands at every call in turn.

    Python itself discards what is raised in a finaliser, and tells `sys.unraisablehook`.
    """
    source = """
    import itertools, signal, sys
    import runspan

    def time_is_up(number, frame):
        rung.append(frame.f_code.co_name)
        raise TimeoutError

    def count_down(frame, event, argument):
        if event == "call" and next(left) == 0:
            signal.raise_signal(signal.SIGALRM)

    signal.signal(signal.SIGALRM, time_is_up)
    sys.unraisablehook = lambda unraisable: discarded.append(unraisable.exc_type)
    privacy, swallowed = runspan.Privacy(content=True, tool_content=True), 0
    tel = runspan.Telemetry(privacy=privacy, sinks=[id], on_error=lambda error: None)
    tel.tool("search").start().end()
    tel.chat("m").start().end()  # Its first use reads type hints, where 3.14 discards any error.
    for moment in itertools.count():
        left, rung, discarded = itertools.count(moment, -1), [], []
        try:
            sys.setprofile(count_down)
            tel.tool("search", input={"for": ["it"]}).start().end(output="Here")
            tel.chat("m", input=[{"role": "user", "name": "ann", "content": "Hi"}]).start().end()
            sys.setprofile(None)
        except TimeoutError:
            continue
        if not rung:
            break
        swallowed += TimeoutError not in discarded
    print(swallowed, moment)
    """
    swallowed, moments = map(int, ran(source).stdout.split())
    assert moments > 100
    assert swallowed == 0


def test_sender_imports_nothing(ran, http):
    """A child that is forked during an import would wait for that module's lock for ever."""
    source = """
    import sys, threading

    def note(event, arguments):
        if event == "import" and threading.current_thread() is not threading.main_thread():
            print(arguments[0])

    sys.addaudithook(note)
    import runspan

    with runspan.connect("otlp", endpoint=sys.argv[1]) as tel:
        tel.chat("m").start().end(usage=runspan.Usage(input=7))
    """
    finished = ran(source, http.url)
    assert (finished.stdout, finished.stderr, len(http.spans)) == ("", "", 1)
