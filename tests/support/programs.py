"""Programs that run in a process of their own, and a receiver for their spans."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

ENV = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "RUNSPAN_"))}


@pytest.fixture
def start(tmp_path):
    """`start(source, *arguments)` writes `app.py` and starts Python with those arguments."""
    started = []

    def begin(source, *arguments, python=sys.executable, **options):
        (tmp_path / "app.py").write_text(textwrap.dedent(source))
        options = {"env": ENV, "stdout": subprocess.PIPE, "text": True, **options}
        command = [python, *arguments]
        started.append(subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **options))
        return started[-1]

    yield begin
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


@pytest.fixture
def printed(start):
    """Runs a program to its end, and returns the JSON that it printed."""

    def run(source, *arguments, **options):
        process = start(source, "app.py", *arguments, **options)
        output = process.communicate(timeout=90)[0]
        assert process.returncode == 0
        return json.loads(output)

    return run
