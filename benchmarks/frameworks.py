"""What instrumenting a framework adds per span, beside the other instrumentors."""

import json
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measuring import Figure, Unavailable, interleaved

HARNESS = Path(__file__).parents[2] / "shared" / "peers" / "measure.py"
OTHERS = {
    "openai_agents": ["contrib", "openinference", "openllmetry"],
    "langgraph": ["contrib", "openinference", "openllmetry"],
    "pydantic_ai": ["builtin"],
}


class Worker:
    """A process that has one instrumentor on, and times a 20-turn run when called."""

    def __init__(self, stack, framework, instrumentor, content):
        command = [sys.executable, HARNESS, framework, instrumentor, "--worker", "cpu"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        process = subprocess.Popen(command + ["--content"] * content, **pipes)
        self._process = stack.enter_context(process)
        self._process.stdout.readline()

    def __call__(self):
        print("long20", file=self._process.stdin)
        sample = json.loads(self._process.stdout.readline())
        self.spans = sample["spans"]
        return sample["us"]


def frameworks(size):
    if not (HARNESS.exists() and find_spec("openinference")):
        raise Unavailable("needs ../shared/peers and the environment that its setup.sh makes")
    for framework, others in OTHERS.items():
        for content in size((False, True), (True,)):
            names = ["none", "runspan", *size(others, others[:1])]
            with ExitStack() as stack:
                workers = [Worker(stack, framework, name, content) for name in names]
                plain, *times = interleaved(workers, size(61, 1))
            ours, *theirs = [(t - plain) / w.spans for t, w in zip(times, workers[1:], strict=True)]
            work = f"`{framework}` per span, content {'on' if content else 'off'} / lightest other"
            yield Figure(work, ours, min(theirs), "µs", 0.75)


ROWS = [frameworks]
