"""Runs each page's examples in order, with every destination replaced by a loopback server."""

import re
import shlex
import shutil

import pytest
from support.needs import FIXTURES, ROOT, python
from support.receivers import Reply

from runspan import export

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {
    "scores.md": ["boto3"],
    "xray.md": ["boto3"],
    "google.md": ["google.oauth2"],
    "frameworks.md": ["langgraph", "openai"],
}


@pytest.fixture
def loopback(http, monkeypatch):
    real, made = export.provider, []

    def provider(destination, **options):
        if destination != "file":
            options["endpoint"] = http.url
        if destination == "google":
            from google.oauth2.credentials import Credentials

            options["credentials"] = Credentials("dummy")
        made.append(real(destination, **options))
        return made[-1]

    http.answer = lambda r: Reply(body=b"" if "/v1/" in r.path else b'{"evaluationResults": []}')
    monkeypatch.setattr(export, "provider", provider)
    for variable in ("AWS_ENDPOINT_URL", "OTEL_EXPORTER_OTLP_ENDPOINT"):
        monkeypatch.setenv(variable, http.url)
    yield http
    for each in made:
        each.shutdown()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run_and_report_no_fault(page, loopback, tmp_path, monkeypatch, caplog):
    for module in NEEDS.get(page.name, ()):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "agents" / "claude-transcript.jsonl", "session.jsonl")
    names = {}
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "yaml":
            (tmp_path / text.split()[1]).write_text(text)
        for line in text.splitlines() if language == "console" else ():
            done = python("-m", *shlex.split(line)[1:])
            assert done.returncode == 0, done.stdout + done.stderr
    if "tel" in names:
        names["tel"].close()
    assert [record.message for record in caplog.records if record.name == "runspan"] == []
    if page.parent.name == "destinations" and page.name != "file.md":
        assert [span.name for span in loopback.spans] == ["invoke_agent helper"]
