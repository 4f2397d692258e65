"""Counts instructions with valgrind's callgrind, which gives the same figure on a busy machine.

A row's own cost is what it takes beyond the same work with the same spans made by hand.
"""

import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from opentelemetry.trace import SpanKind

from benchmarks import real_run
from benchmarks.measuring import Figure, Unavailable, provider
from benchmarks.scopes import inside
from runspan import Telemetry
from runspan.testing import capture

ASKED = {"model": "m", "messages": [{"role": "user", "content": "Help"}]}
REPLY = {
    "id": "c",
    "model": "m",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi"}}
    ],
    "usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10},
}


def by_hand(span, function):
    tracer, attributes = provider().get_tracer("by hand"), dict(span.attributes)

    def work():
        with tracer.start_as_current_span(span.name, kind=SpanKind.CLIENT, attributes=attributes):
            function()

    return inside(tracer.start_as_current_span("agent"), work)


def decorated_tool():
    with capture() as cap, cap.telemetry.dispatch("helper"):
        cap.telemetry.tool(real_run.look_up)("A-1")
    yield by_hand(cap.spans[0], lambda: real_run.look_up("A-1"))
    tel = Telemetry(provider())
    tool = tel.tool(real_run.look_up)
    yield inside(tel.dispatch("helper"), lambda: tool("A-1"))


def openai_chat():
    import httpx2
    from openai import OpenAI

    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=REPLY))
    client = OpenAI(api_key="dummy", http_client=httpx2.Client(transport=transport))

    def ask():
        client.chat.completions.create(**ASKED)

    with capture() as cap, cap.telemetry.dispatch("helper"):
        cap.telemetry.instrument("openai")
        ask()
    cap.telemetry.close()
    yield by_hand(cap.spans[0], ask)
    tel = Telemetry(provider())
    tel.instrument("openai")
    yield inside(tel.dispatch("helper"), ask)
    tel.close()


def whole_run():
    yield real_run.by_hand(content=False)
    yield real_run.with_runspan(content=False)


WORKS = {
    "Decorated tool": decorated_tool,
    "OpenAI chat": openai_chat,
    "The 21-span run": whole_run,
}


def count(calls):
    """Runs under callgrind, which writes its count whenever `getloadavg` is called."""
    import openai.resources.chat  # noqa: F401  # It would take minutes while being counted.

    subprocess.run(["callgrind_control", "--instr=on", str(os.getpid())], capture_output=True)
    gc.disable()
    for variants in WORKS.values():
        for work in variants():
            for _ in range(2):  # The first round warms up the interpreter's caches.
                for _ in range(calls):
                    work()
                os.getloadavg()


def instructions(size):
    if not shutil.which("callgrind_control"):
        raise Unavailable("needs valgrind")
    calls = size(100)
    with tempfile.TemporaryDirectory() as folder:
        callgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={folder}/count"]
        options = ["--instr-atstart=no", "--dump-before=getloadavg"]
        program = [sys.executable, "-m", "benchmarks.instructions", str(calls)]
        environment = os.environ | {"PYTHONHASHSEED": "0"}
        subprocess.run([*callgrind, *options, *program], env=environment, check=True)
        for row, name in enumerate(WORKS):
            dumps = (Path(folder, f"count.{4 * row + number}").read_text() for number in (4, 2))
            counts = (int(re.search(r"^totals: (\d+)", dump, re.M)[1]) for dump in dumps)
            thousands = (total / calls / 1000 for total in counts)
            yield Figure(f"{name}, in instructions / the same spans by hand", *thousands, "k")


ROWS = [instructions]

if __name__ == "__main__":
    count(int(sys.argv[1]))
