import gc
import importlib
import json
import sys
from collections import Counter

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.needs import forks, python
from support.scripted import everything
from support.signals import Loggers
from support.traced import EVERYTHING

from runspan import Telemetry
from runspan.sinks import AuditLog

SET_UP = """
import os, sys, threading
from runspan import Telemetry, sinks
tel = Telemetry(sinks=[sinks.FileSink(sys.argv[1])])
"""


def kinds_after(tmp_path, code):
    done = python(tmp_path / "trace", code=SET_UP + code)
    assert done.returncode == 0, done.stderr
    lines = (tmp_path / "trace").read_bytes().splitlines()
    return Counter(json.loads(line)["kind"] for line in lines), done


@pytest.mark.slow
def test_memory_does_not_grow_with_finished_runs():
    def retained(runs):
        for _ in range(runs):
            with tel.dispatch("a", input="hello", session="s"):
                tel.tool("t", call_id="c", input={"a": 1}).start().end(output="x" * 100)
        gc.collect()
        return sys.getallocatedblocks()

    with Telemetry(TracerProvider(), privacy=EVERYTHING) as tel:
        early, late = retained(2000), retained(18_000)
    assert late - early < 2000


@forks
def test_child_of_a_fork_sends_its_own_events_once(tmp_path):
    code = """
with tel.workflow("parent's"):
    if not os.fork():
        with tel.task("child's") as task:
            pass
        tel.score("n", 1, target=task)
        os._exit(0 if tel.flush() else 1)
    assert os.wait()[1] == 0
"""
    kinds = ["workflow.started", "workflow.ended", "task.started", "task.ended", "score"]
    assert kinds_after(tmp_path, code)[0] == Counter(kinds)


def test_flush_then_a_hard_exit_loses_nothing(tmp_path):
    code = "with tel.workflow('w'), tel.tool('t'): pass\ntel.flush()\nos._exit(0)"
    assert kinds_after(tmp_path, code)[0].total() == 4


def test_exit_ends_what_is_open_and_flushes(tmp_path):
    assert kinds_after(tmp_path, "tel.task('t').start()")[0]["task.ended"] == 1


@pytest.mark.slow
def test_sink_that_blocks_for_ever_holds_neither_flush_nor_exit(tmp_path):
    code = """
tel.attach(lambda envelope: threading.Event().wait(), detach="forget")
tel.task("t").start().end()
stats = tel.flush(1)
print(stats.ok, stats.pending)
"""
    kinds, done = kinds_after(tmp_path, code)
    assert (kinds.total(), done.stdout) == (2, "False 2\n")
    assert "2 events not yet delivered" in done.stderr


@pytest.mark.parametrize("provider", [None, TracerProvider(ALWAYS_OFF)])
def test_every_call_works_with_no_sdk_and_with_nothing_sampled(provider):
    faults, error = [], KeyError()
    with Telemetry(provider, privacy=EVERYTHING, on_error=faults.append) as tel:
        everything(tel)
        assert tel.tool()(lambda x: x)(error) is error
        with pytest.raises(KeyError) as raised, tel.task("t"):
            raise error
    assert raised.value is error
    assert [fault for fault in faults if "sampling left its run out" not in str(fault)] == []


def test_loading_the_package_loads_no_sdk_framework_or_command_line():
    code = "import sys, runspan; runspan.Telemetry(); print(*sys.modules)"
    loaded = python(code=code).stdout.split()
    assert "opentelemetry.trace" in loaded
    heavy = ("opentelemetry.sdk", "opentelemetry.exporter", "click", "rich", "yaml", "runspan.cli")
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_recording_imports_nothing_since_a_fork_during_an_import_hangs(tmp_path):
    code = """
    import sys, runspan
    async def sink(envelope): pass
    sinks = [sink, runspan.sinks.FileSink("trace"), runspan.sinks.AuditLog("audit")]
    provider = runspan.export.provider("file")
    tel = runspan.Telemetry(provider, sinks=sinks, privacy=runspan.Privacy(True, True))
    before = set(sys.modules)
    with tel.dispatch("a", input="hi", session="s") as agent:
        tel.tool("t", input={"a": 1}, parent=agent.ref.headers()).start().end(error=True)
    tel.score("n", 1, target=str(agent.ref))
    tel.flush()
    print(*set(sys.modules) - before)
    """
    assert python(code=code, cwd=tmp_path, check=True).stdout.split() == []


def test_later_runs_take_no_import_lock_that_a_fork_could_inherit(traced, monkeypatch):
    """On Python 3.10, `import_module` locks even a module that is loaded."""
    tel = traced(sinks=[AuditLog()], logger_provider=Loggers().provider).telemetry
    everything(tel)
    tel.flush()
    asked, real = [], importlib.import_module
    monkeypatch.setattr(importlib, "import_module", lambda name: asked.append(name) or real(name))
    everything(tel)
    assert tel.flush()
    assert asked == []
