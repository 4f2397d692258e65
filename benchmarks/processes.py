"""The cost of loading the package, and of importing a long session."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Figure, interleaved

LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
# A small process in between, because a child's peak memory starts at its parent's.
USAGE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""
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
        yield Figure(f"`{statement}` / `import opentelemetry.trace`", time, api, "ms", 1.5)


def write_session(path, megabytes):
    """A Claude Code session of one tool call per turn, with about 2.5 kB to a record."""
    with path.open("w") as file:

        def write(role, serial, **message):
            hours, rest = divmod(serial, 3600)
            record = {
                "type": role, "sessionId": "s",
                "uuid": f"u{serial}", "parentUuid": f"u{serial - 1}",
                "timestamp": f"2026-01-01T00:{hours % 60:02}:{rest // 60:02}.{rest % 60:03}Z",
                "cwd": "/app", "version": "2.1.0", "isSidechain": False, "userType": "external",
                "message": {"role": role, **message},
            }  # fmt: skip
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


def used(*arguments):
    """The CPU seconds and peak megabytes of a Python process."""
    return [*map(float, python("-c", USAGE, *arguments).split())]


def importing(size):
    with tempfile.TemporaryDirectory() as folder:
        large, small, out = (Path(folder, name) for name in ("large", "small", "out"))
        write_session(large, size(200, 0.1))
        write_session(small, size(20, 0.01))
        peaks = []

        def imported(path):
            seconds, peak = used("-m", "runspan", "import", path, "--otlp-json", out)
            peaks.append(peak)
            return seconds

        samplers = [
            lambda: imported(large),
            lambda: imported(small),
            lambda: used("-c", LOADS, large)[0],
        ]
        whole, tenth, loads = interleaved(samplers, size(3, 1))
    yield Figure("`runspan import` of 200 MB / `json.loads` of its lines", whole, loads, "s", 8)
    yield Figure("The same / a tenth of the input", whole, tenth, "s", 12)
    yield Figure("Its peak memory / 200 MB", max(peaks), 200, "MB", 1)


ROWS = [loading, importing]
