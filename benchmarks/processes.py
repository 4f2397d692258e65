"""The cost of loading the package, and of importing a long session."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Figure, Unavailable, interleaved

LOADS = """
import json, sys
for path in sys.argv[1:]:
    for line in open(path, "rb"):
        json.loads(line)
"""
# A small process in between, because a child's peak memory starts at its parent's.
USAGE = """
import os, resource, subprocess, sys, time
cores, *arguments = sys.argv[1:]
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
start = time.monotonic()
subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3, time.monotonic() - start)
"""
START = datetime(2026, 1, 1)
BYTECODE = tempfile.TemporaryDirectory()


def python(*arguments):
    """A new interpreter's output. It has compiled modules at hand, as an installation does."""
    settings = {"PYTHONPYCACHEPREFIX": BYTECODE.name, "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | settings)


def loading(size):
    def sampler(statement):
        code = f"from time import process_time as t; s = t(); {statement}; print(t() - s)"
        return lambda: float(python("-c", code)) * 1e3

    ours = ["import runspan", "from runspan import Telemetry"]
    api, *times = interleaved([*map(sampler, ["import opentelemetry.trace", *ours])], size(21, 1))
    for statement, time in zip(ours, times, strict=True):
        yield Figure(f"`{statement}` / `import opentelemetry.trace`", time, api, "ms")


def starting(size):
    """Every supported library that is installed counts, and the program uses one."""
    if not importlib.util.find_spec("openai"):
        raise Unavailable("needs openai")
    with tempfile.TemporaryDirectory() as folder:
        traced = f"import runspan; runspan.connect('file', path='{folder}/spans').instrument(); "
        programs = [("-c", traced + "import openai"), ("-c", "import openai")]
        samplers = [lambda program=program: used(*program).seconds for program in programs]
        yield Figure("Start-up with `openai` / untraced", *interleaved(samplers, size(11, 1)), "s")
        yield Figure("Its peak memory / untraced", *(used(*p).megabytes for p in programs), "MB")


def write_session(path, megabytes):
    """A Claude Code session of one tool call per turn, with about 2.5 kB to a record."""
    with path.open("w") as file:

        def write(role, serial, **message):
            record = {
                "type": role,
                "sessionId": path.name,
                "uuid": f"{path.name}-{serial}",
                "parentUuid": f"{path.name}-{serial - 1}",
                "timestamp": f"{START + timedelta(seconds=serial):%Y-%m-%dT%H:%M:%S}.000Z",
                "cwd": "/app",
                "version": "2.1.0",
                "isSidechain": False,
                "userType": "external",
                "message": {"role": role, **message},
            }
            print(json.dumps(record), file=file)

        write("user", 0, content="Fix the tests.")
        turn = 0
        while file.tell() < megabytes * 1e6:
            turn += 1
            call = {"type": "tool_use", "id": f"t{turn}", "name": "Read", "input": {"path": "a.py"}}
            usage = {"input_tokens": 9, "cache_read_input_tokens": 900, "output_tokens": 40}
            write("assistant", 2 * turn, id=f"m{turn}", model="m", content=[call], usage=usage)
            result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": "a = 1\n" * 600}
            write("user", 2 * turn + 1, content=[result])


class Used(NamedTuple):
    seconds: float  # of CPU time
    megabytes: float
    elapsed: float


def used(*arguments, cores=2):
    return Used(*map(float, python("-c", USAGE, str(cores), *arguments).split()))


def importing(size):
    with tempfile.TemporaryDirectory() as folder:
        large, small, out = (Path(folder, name) for name in ("large", "small", "out"))
        write_session(large, size(200, 0.1))
        write_session(small, size(20, 0.01))
        peaks = []

        def imported(path):
            seconds, peak, _ = used("-m", "runspan", "import", path, "--otlp-json", out)
            peaks.append(peak)
            return seconds

        samplers = [
            lambda: imported(large),
            lambda: imported(small),
            lambda: used("-c", LOADS, large).seconds,
        ]
        whole, tenth, loads = interleaved(samplers, size(3, 1))
    yield Figure("`runspan import` of 200 MB / `json.loads` of its lines", whole, loads, "s")
    yield Figure("The same / a tenth of the input", whole, tenth, "s")
    yield Figure("Its peak memory / its input", max(peaks), 200, "MB")


def reporting(size):
    with tempfile.TemporaryDirectory() as folder:
        sessions = [Path(folder, f"{number}.jsonl") for number in range(size(40))]
        for session in sessions:
            write_session(session, size(5, 0.1))
        report = ("-m", "runspan", "report", folder)
        samplers = [
            lambda: used(*report, cores=1).seconds,
            lambda: used("-c", LOADS, *sessions).seconds,
        ]
        one_core, loads = interleaved(samplers, size(5, 1))
        peak = used(*report, cores=1).megabytes
    yield Figure("`runspan report` of 200 MB / `json.loads` of its lines", one_core, loads, "s")
    yield Figure("Its peak memory / its input", peak, 200, "MB")


ROWS = [loading, starting, importing, reporting]
