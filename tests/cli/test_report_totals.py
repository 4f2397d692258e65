"""The report's rows add up, and the page's content stays text."""

import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from support.needs import shared

import runspan
from runspan import Privacy, Usage

MARKUP = '</script><img src=x onerror="alert(1)">'


def command(*arguments):
    line = [sys.executable, "-m", "runspan", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def report(*arguments):
    done = command("report", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return found | {"by": {group["key"]: group for group in found["groups"]}}


def figures(row, *names):
    return tuple(row[name] for name in names)


@pytest.fixture
def folder(tmp_path):
    """Four runs of two prompt versions, written twice: as OTLP/JSON and as a trace file."""
    (folder := tmp_path / "runs").mkdir()
    provider = runspan.export.provider("file", path=folder / "spans.json")
    sinks = [runspan.sinks.FileSink(folder / "trace.jsonl")]
    privacy = Privacy(content=True, tool_content=True)
    with runspan.Telemetry(provider, sinks=sinks, privacy=privacy) as tel:
        for number, version in enumerate(["a", "a", "b", "b"]):
            with tel.dispatch("helper", labels={"prompt": version}, input=MARKUP) as agent:
                usage = Usage(input=100, output=10, cache_read=60, cost=0.5)
                tel.chat("large", provider="openai", input=MARKUP).start().end(usage=usage)
                with tel.tool("delegate"), tel.dispatch("scout"):
                    tel.chat("small", provider="openai").start().end(usage=Usage(input=7, output=1))
                with tel.tool(MARKUP, input={"page": MARKUP}) as tool:
                    tool.record(error=TimeoutError() if number == 3 else None)
                agent.record(
                    output="It left Rotterdam.", outcome="failed" if number == 3 else "done"
                )
            tel.score("helpful", float(number < 3), target=str(agent.ref))
    provider.shutdown()
    return folder


def test_rows_sum_to_the_total(folder, tmp_path):
    report(folder, "--rows", tmp_path / "rows.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert sum(row["input_tokens"] or 0 for row in rows) == 428


def test_a_folder_of_sessions_counts_sub_agent_files_once(tmp_path):
    shutil.copytree(shared("samples") / "claude-transcript", tmp_path / "project")
    name = "b3a7bd3c-5a10-4e7b-8ff0-7fc0cd6d1093"
    for other in (tmp_path / "project").iterdir():
        if other.stem != name:
            shutil.rmtree(other) if other.is_dir() else other.unlink()
    row = json.loads((shared("samples") / "expected.json").read_text())[
        f"claude-transcript/{name}.jsonl"
    ]
    names = "model_calls", "input_tokens", "output_tokens"
    assert figures(report(tmp_path)["total"], *names) == figures(
        row["with_sub_agent_files"], *names
    )


def test_the_page_is_one_file_and_its_content_stays_text(folder, tmp_path):
    done = command("show", folder / "spans.json", "--html", tmp_path / "run.html")
    assert done.returncode == 0, done.stderr
    page, tags = (tmp_path / "run.html").read_text(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(dict(attributes))
    parser.feed(page)
    assert "It left Rotterdam." in page
    assert MARKUP not in page
    assert [t for t in tags if "onerror" in t or (t.get("src") or "data:")[:5] != "data:"] == []
