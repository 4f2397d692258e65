import os
import shutil
import stat
from itertools import permutations

import pytest
from support.cli import runspan, spans_of
from support.needs import FIXTURES, python

from runspan import connect

SESSION = FIXTURES / "agents" / "claude-transcript.jsonl"
WRITERS = {
    "spans": lambda source, out: ("import", source, "--otlp-json", out),
    "trace": lambda source, out: ("import", source, "--trace", out),
    "page": lambda source, out: ("show", source, "--html", out),
    "rows": lambda source, out: ("report", source, "--rows", out),
}
writers = pytest.mark.parametrize("arguments", WRITERS.values(), ids=WRITERS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def a_session(path):
    shutil.copy(SESSION, path)


def some_notes(path):
    path.write_text("Buy milk.\n")


def an_application_s_traces(path):
    with connect("file", path=path) as tel, tel.dispatch("last week"):
        pass


def an_output_that_an_application_added_to(path):
    runspan("demo", "--otlp-json", path)
    an_application_s_traces(path)


@writers
@pytest.mark.parametrize(
    "make", [a_session, some_notes, an_application_s_traces, an_output_that_an_application_added_to]
)
def test_file_that_no_command_left_is_not_replaced(folder, arguments, make):
    make(folder / "out")
    before = (folder / "out").read_bytes()
    done = runspan(*arguments(SESSION, "out"))
    assert (done.exit_code, "'out' exists" in done.output) == (2, True)
    assert (folder / "out").read_bytes() == before


@writers
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_input_is_not_replaced_under_another_name(folder, arguments, link):
    runspan("demo", "--otlp-json", "in.json")
    link("in.json", "out")
    assert "both an input and an output" in runspan(*arguments("in.json", "out")).output


@writers
def test_earlier_output_is_replaced_by_a_private_file(folder, arguments):
    runspan(*arguments(FIXTURES / "agents" / "codex-rollout.jsonl", "out"))
    before = (folder / "out").read_bytes()
    os.chmod("out", 0o644)
    assert runspan(*arguments(SESSION, "out")).exit_code == 0
    assert before not in (folder / "out").read_bytes()
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o600
    assert os.listdir() == ["out"]


@writers
def test_earlier_output_outlasts_a_command_that_fails(folder, arguments):
    runspan(*arguments(SESSION, "out"))
    before = (folder / "out").read_bytes()
    some_notes(folder / "notes")
    assert runspan(*arguments("notes", "out")).exit_code == 1
    assert (folder / "out").read_bytes() == before
    assert sorted(os.listdir()) == ["notes", "out"]


@pytest.mark.parametrize(("earlier", "later"), list(permutations(WRITERS, 2)))
def test_output_of_another_kind_is_not_replaced(folder, earlier, later):
    runspan(*WRITERS[earlier](SESSION, "out"))
    before = (folder / "out").read_bytes()
    assert runspan(*WRITERS[later](SESSION, "out")).exit_code == 2
    assert (folder / "out").read_bytes() == before


def test_exec_of_a_missing_program_keeps_the_earlier_output(folder):
    runspan("demo", "--otlp-json", "out")
    assert python("-m", "runspan", "exec", "--otlp-json", "out", "./nothing").returncode == 127
    assert spans_of("out")


def test_to_file_appends_to_the_application_s_traces(folder):
    an_application_s_traces(folder / "runspan-trace.otlp.json")
    runspan("demo", "--to", "file")
    names = {span.name for span in spans_of("runspan-trace.otlp.json")}
    assert {"invoke_agent last week", "invoke_agent helper"} <= names
