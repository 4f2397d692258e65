import json
import textwrap
import threading

import pytest
from support.cli import spans_of
from support.receivers import Reply, values
from support.scripted import support_run
from support.traced import EVERYTHING, shape

from runspan import Privacy, config
from runspan.sinks import verify

YAML = """
other_program: {ignored: true}
observability:
  observers:
    - uses: jsonl
    - uses: otlp
      options: {file: out/spans.json, service_name: shop}
    - uses: audit
      as: record
      options: {file: audit.jsonl}
"""
TOML = """
[observability]
observers = [
  {uses = "jsonl"},
  {uses = "otlp", options = {file = "out/spans.json", service_name = "shop"}},
  {uses = "audit", as = "record", options = {file = "audit.jsonl"}},
]
"""


@pytest.fixture
def write(tmp_path):
    def written(*observers):
        path = tmp_path / "runspan.yaml"
        path.write_text(json.dumps({"observability": {"observers": observers}}))
        return path

    return written


@pytest.mark.parametrize(
    ("name", "text"), [("c.yaml", YAML), ("c.toml", TOML)], ids=["yaml", "toml"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_observers_write_beside_the_config_with_the_real_ids(cap, tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    with config.load(tmp_path / name, tracer_provider=cap.provider, privacy=EVERYTHING) as tel:
        tel.score("n", 1, target=support_run(tel))
    assert set(tel.stats().sinks) == {"jsonl", "otlp", "record"}
    assert len((tmp_path / "runspan-trace.jsonl").read_bytes().splitlines()) == 19
    assert verify(tmp_path / "audit.jsonl").records_checked == 20
    assert shape(spans_of(tmp_path / "out" / "spans.json")) == shape(cap.spans)


def test_preflight_reports_every_problem_and_creates_nothing(write, tmp_path):
    path = write(
        {"uses": "jsonl"},
        {"uses": "slak"},
        {"uses": "jsonl"},
        {"uses": "otlp", "options": {"timeout_s": "soon", "flie": "a"}},
        {"uses": "audit", "options": {"file": "."}},
    )
    errors = config.preflight(path).errors
    expected = [(2, "console"), (3, "taken"), (3, "shared"), (4, "timeout_s"), (4, "service_name")]
    for (number, text), error in zip([*expected, (5, "cannot be written")], errors, strict=True):
        assert error.startswith(f"{path}: observer {number}")
        assert text in error
    with pytest.raises(config.ConfigError) as raised:
        config.load(path)
    assert str(raised.value).splitlines() == errors
    assert list(tmp_path.iterdir()) == [path]


def test_preflight_warns_of_content_without_tls_and_shows_no_secret(write):
    options = {"endpoint": "http://u:MARK@otel.example/v1/traces", "headers": {"k": "MARK"}}
    path = write({"uses": "otlp", "options": options})
    found = config.preflight(path, privacy=EVERYTHING)
    assert (found.errors, len(found.warnings), config.preflight(path).warnings) == ([], 1, [])
    assert "otel.example" in str(found.notes)
    assert "MARK" not in repr(found)


@pytest.mark.parametrize(
    ("option", "traces", "general", "path"),
    [("/a", "/b", "/c", "/a"), ("", "/b", "/c", "/b"), ("", "", "/c//", "/c/v1/traces")],
)
@pytest.mark.usefixtures("one_batch")
def test_endpoint_order(write, http, monkeypatch, option, traces, general, path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", traces and http.url + traces)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", http.url + general)
    options = {"endpoint": option and http.url + option, "headers": {"x-team": "a"}}
    with config.load(write({"uses": "otlp", "options": options})) as tel:
        support_run(tel)
    assert [(request.path, request.headers["x-team"]) for request in http.seen] == [(path, "a")]


@pytest.mark.usefixtures("one_batch")
def test_failed_post_leaves_the_file_intact(write, http, tmp_path):
    http.answer, faults = lambda request: Reply(400), []
    options = {"endpoint": f"{http.url}/v1/traces"}
    with config.load(write({"uses": "otlp", "options": options}), on_error=faults.append) as tel:
        support_run(tel)
    assert len(spans_of(tmp_path / "runspan-trace.otlp.json")) == 9
    assert "9 spans" in str(faults[0])


def test_endpoint_alone_needs_no_file(write, http, tmp_path):
    options = {"endpoint": f"{http.url}/v1/traces", "file": False, "service_name": "shop"}
    with config.load(write({"uses": "otlp", "options": options})) as tel:
        support_run(tel)
    assert values(http.requests[0].resource_spans[0].resource)["service.name"] == "shop"
    assert (len(http.spans), len(list(tmp_path.iterdir()))) == (9, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("observability: [", "line 1"),
        ("- a", "mapping"),
        ("observability: {version: 2}", "version 2"),
        ("observability: {observer: []}", "observers"),
        ("a: 1\na: 2", "twice"),
        ("[" * 5000, "deeply"),
        ("#" * (2**20 + 1), "1 MiB"),
    ],
    ids=range(7),
)
def test_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(config.ConfigError, match=f"bad.yaml: .*{cause}"):
        config.load(tmp_path / "bad.yaml")


def test_other_package_adds_an_observer_by_entry_point(write, tmp_path, monkeypatch, capsys):
    source = """
        from runspan.sinks import RunHooks
        class Chime:
            def __init__(self, word: str = "ding"): self.word = word
            def begin(self, info): return RunHooks(on_run_end=lambda e: print(self.word, info.name))
    """
    (tmp_path / "chime.py").write_text(textwrap.dedent(source))
    (info := tmp_path / "chime-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: chime\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[runspan.observers]\nchime = chime:Chime\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "word" in config.preflight(write({"uses": "chime", "options": {"word": 3}})).errors[0]
    with config.load(write({"uses": "chime", "options": {"word": "dong"}})) as tel:
        support_run(tel)
    assert capsys.readouterr().out == "dong support\n"


def test_setting_in_code_beats_the_file_also_at_its_default(tmp_path):
    path = tmp_path / "runspan.yaml"
    privacy = "{failed_tool_content: true, max_content_chars: 5, content: true}"
    path.write_text(f"observability: {{privacy: {privacy}, observers: [{{uses: jsonl}}]}}")
    in_code = Privacy(failed_tool_content=False, max_content_chars=65_536)
    with config.load(path, privacy=in_code) as tel:
        tel.tool("pay", input={"to": "Marlow"}).start().end(error=ValueError())
        tel.chat("m", input="a question").start().end()
    written = (tmp_path / "runspan-trace.jsonl").read_text()
    assert ("Marlow" in written, "a question" in written) == (False, True)


def test_back_end_s_profile_and_threads_off_reach_the_observer(tmp_path):
    path, start = tmp_path / "runspan.yaml", vars(threading.Thread)["start"]
    path.write_text("observability: {observers: [{uses: otlp}]}")
    with config.load(path, profile="phoenix", threads=False) as tel, tel.dispatch("helper"):
        assert vars(threading.Thread)["start"] is start
    assert "openinference.span.kind" in (tmp_path / "runspan-trace.otlp.json").read_text()


def test_privacy_outside_observability_gets_a_warning(tmp_path):
    path = tmp_path / "runspan.yaml"
    path.write_text("privacy: {pii: true}\nobservability: {observers: [{uses: console}]}")
    (warning,) = config.preflight(path).warnings
    assert "not under 'observability'" in warning
