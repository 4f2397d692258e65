import os
import signal
import subprocess
import sys

import pytest
from support.cli import imported, spans_of
from support.needs import FIXTURES, python, shared
from support.receivers import eventually

from runspan._read.traces import tree

pytestmark = pytest.mark.skipif(os.name != "posix", reason="exec needs POSIX")

STREAM = FIXTURES / "agents" / "codex-exec.jsonl"


def execute(out, *command, **options):
    arguments = ["-m", "runspan", "exec", "--otlp-json", out, "--", *command]
    return python(*arguments, encoding=None, **options)


def outline(spans):
    return [(b.depth, b.span.name, b.span.attributes["runspan.outcome"]) for b in tree.grow(spans)]


@pytest.mark.parametrize(
    "name",
    [
        *sorted(path.name for path in (FIXTURES / "agents").iterdir()),
        "claude-stream/background-sub-agent.jsonl",
        "codex-exec/three-commands.jsonl",
    ],
)
def test_exec_gives_imports_tree_and_the_same_bytes(tmp_path, name):
    path = shared("samples", name) if "/" in name else FIXTURES / "agents" / name
    done = execute(tmp_path / "live", "cat", path)
    assert (done.returncode, done.stdout) == (0, path.read_bytes())
    assert outline(spans_of(tmp_path / "live")) == outline(imported(tmp_path, path))


def test_input_noise_an_oversized_line_and_the_exit_code_pass_through(tmp_path):
    data = b"\xff\x1b[0m\r\n" + STREAM.read_bytes() + b"x" * (2**24 + 9) + b"\nend"
    done = execute(tmp_path / "out", "sh", "-c", "cat; echo oops >&2; exit 7", input=data)
    assert (done.returncode, done.stdout == data, done.stderr[:5]) == (7, True, b"oops\n")
    assert spans_of(tmp_path / "out")[-1].attributes["process.exit.code"] == 7


def test_arguments_meet_no_shell_and_a_missing_command_is_127(tmp_path):
    assert execute(tmp_path / "out", "echo", "$HOME;", "--help").stdout == b"$HOME; --help\n"
    assert execute(tmp_path / "out", tmp_path / "absent").returncode == 127


def test_run_joins_the_trace_in_traceparent(tmp_path):
    joined = {**os.environ, "TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    execute(tmp_path / "out", "cat", STREAM, env=joined)
    root = spans_of(tmp_path / "out")[-1]
    assert (f"{root.context.trace_id:x}", f"{root.parent.span_id:x}") == ("ab" * 16, "cd" * 8)


def test_refused_endpoint_does_not_change_the_result(http):
    http.stop()
    arguments = ["-m", "runspan", "exec", "--endpoint", http.url, "--", "cat", STREAM]
    done = python(*arguments, env={**os.environ, "OTEL_EXPORTER_OTLP_TIMEOUT": "1"})
    assert (done.returncode, "3 spans did not reach" in done.stderr) == (0, True)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_killed_run_keeps_what_it_did(tmp_path, name):
    out, script = tmp_path / "out", f"trap 'exit 9' TERM; head -4 '{STREAM}'; read line"
    command = [
        sys.executable,
        "-m",
        "runspan",
        "exec",
        "--otlp-json",
        out,
        "--",
        "sh",
        "-c",
        script,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        eventually(lambda: out.exists() and b"command_execution" in out.read_bytes())
        process.send_signal(getattr(signal, name))
        assert process.wait() == (9 if name == "SIGTERM" else -9)
    assert len(spans_of(out)) == (2 if name == "SIGTERM" else 1)


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"},
        {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4096"},
        {"OTEL_ATTRIBUTE_COUNT_LIMIT": "many"},
    ],
    ids=str,
)
def test_command_runs_whatever_the_variables_say_and_is_told_its_parent(http, setting):
    script = f"echo $TRACEPARENT; cat '{STREAM}'"
    arguments = ["-m", "runspan", "exec", "--endpoint", http.url, "--", "sh", "-c", script]
    done = python(*arguments, env=os.environ | setting)
    (root,) = [span for span in http.spans if not span.parent_span_id]
    assert done.stdout.startswith(f"00-{root.trace_id.hex()}-{root.span_id.hex()}-0")
