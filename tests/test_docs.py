"""Runs each page's examples in order, with every destination replaced by a loopback server."""

import re
import runpy
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import pytest
from support.cli import spans_of
from support.models import ModelServer
from support.needs import FIXTURES, ROOT, python
from support.receivers import Reply

import runspan
from runspan import export
from runspan._record.integrations.registry import BUILT_IN
from runspan.testing import check_trace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console|yaml|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {
    "scores.md": ["boto3"],
    "xray.md": ["boto3"],
    "google.md": ["google.oauth2"],
    "README.md": ["pydantic_ai"],
    "cost.md": ["genai_prices"],
}
LIBRARIES = ROOT / "docs" / "frameworks.md"
RECIPES = ROOT / "docs" / "other-evaluators.md"  # Each is tested where its tool is.
# What each library's example imports.
MODULES = {
    "openai_agents": "agents",
    "langgraph": "langchain_openai",
    "google_genai": "google.genai",
    "bedrock": "boto3",
    "mcp": "mcp.server.mcpserver",
    "llama_index": "llama_index.llms.openai",
}
EXPERIMENT_OR_RESULTS = b'{"evaluationResults": [], "experiment": {"experiment_id": "1"}}'


@pytest.fixture
def loopback(http, monkeypatch):
    real_provider, real_connect, made = export.provider, runspan.connect, []

    def on_loopback(destination, options):
        if destination == "google":
            from google.oauth2.credentials import Credentials

            options["credentials"] = Credentials("dummy")
        return options if destination == "file" else options | {"endpoint": http.url}

    def provider(destination, **options):
        made.append(real_provider(destination, **on_loopback(destination, options)))
        return made[-1]

    def connect(destination, **options):
        return real_connect(destination, **on_loopback(destination, options))

    monkeypatch.setattr(runspan, "connect", connect)
    http.answer = lambda r: Reply(body=b"" if "/v1/" in r.path else EXPERIMENT_OR_RESULTS)
    monkeypatch.setattr(export, "provider", provider)
    addresses = ["AWS_ENDPOINT_URL", "OTEL_EXPORTER_OTLP_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT"]
    for variable in [*addresses, "PHOENIX_ENDPOINT", "MLFLOW_TRACKING_URI", "LANGFUSE_BASE_URL"]:
        monkeypatch.setenv(variable, http.url)
    for variable in ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"):
        monkeypatch.setenv(variable, "dummy")
    yield http
    for each in made:
        each.shutdown()


def install_package(page, names, folder, monkeypatch):
    """Offers the page's entry point as pip would, with the page's own code as its module."""
    points = re.search(r'"(runspan.integrations)"]\n(\w+) = "(\w+):(\w+)"', page.read_text())
    group, name, module, function = points.groups()
    (info := folder / f"{module}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}:{function}\n")
    monkeypatch.setitem(sys.modules, module, ModuleType(module))
    setattr(sys.modules[module], function, lambda host: names[function](host))
    monkeypatch.syspath_prepend(folder)


def test_api_reference_is_current():
    """`python docs/reference.py` writes it again."""
    made = runpy.run_path(str(ROOT / "docs" / "reference.py"))["text"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == made


def test_manual_names_every_public_name():
    manual = "".join(page.read_text("utf-8") for page in PAGES if page.name != "api.md")
    surface = (ROOT / "tests" / "surface.txt").read_text()
    names = set(re.findall(r"^runspan(?:\.\w+)*\.(\w+)", surface, re.MULTILINE))
    inherited = {"__version__", "force_flush"}
    assert sorted(names - inherited - set(re.findall(r"\w+", manual))) == []


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page not in (LIBRARIES, RECIPES) and BLOCK.search(page.read_text("utf-8"))
    ],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run_and_report_no_fault(page, loopback, tmp_path, monkeypatch, caplog):
    for module in NEEDS.get(page.name, ()):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "agents" / "claude-transcript.jsonl", "session.jsonl")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    names = {}
    if page.name == "integrations.md":
        install_package(page, names, tmp_path, monkeypatch)
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if text.startswith("# examples/"):
            path, _, excerpt = text.removeprefix("# ").partition("\n")
            assert excerpt in (ROOT / path).read_text(encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "yaml":
            (tmp_path / text.split()[1]).write_text(text)
        for line in text.splitlines() if language == "console" else ():
            program, *arguments = shlex.split(line, comments=True)[1:]
            done = python(*["-m", program] * (program != "python"), *arguments)
            assert done.returncode == line.endswith("# exits with 1"), done.stdout + done.stderr
        if language == "text" and text.startswith("Worse"):
            assert done.stdout.startswith(text)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
    if "tel" in names:
        names["tel"].close()
    assert [record.message for record in caplog.records if record.name == "runspan"] == []
    if page.parent.name == "destinations" and page.name != "file.md":
        assert [span.name for span in loopback.spans][:1] == ["invoke_agent helper"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", BUILT_IN)
def test_libraries_example_is_traced(name, tmp_path, monkeypatch, caplog, request):
    library = pytest.importorskip(MODULES.get(name, name))
    model = ModelServer()
    request.addfinalizer(model.stop)
    model.script.extend(['{"answer": "Hello"}'] * 2)  # DSPy asks again, for JSON.
    for variable, value in model.variables().items():
        monkeypatch.setenv(variable, value)
    if name == "claude_agent_sdk":
        from support.claude_process import ClaudeProcess

        starts = library._internal.client
        monkeypatch.setattr(starts, "SubprocessCLITransport", lambda **options: ClaudeProcess([]))
    monkeypatch.chdir(tmp_path)
    set_up, *blocks = [text for _, text in BLOCK.findall(LIBRARIES.read_text("utf-8"))]
    (example,) = [text for text in blocks if f'tel.instrument("{name}"' in text]
    names = {}
    try:
        with ThreadPoolExecutor(1) as thread:  # A library may leave its loop on the thread.
            thread.submit(exec, set_up + example, names).result()
    finally:
        names["tel"].close()
    spans = spans_of(tmp_path / "runspan-trace.otlp.json")
    check_trace(spans)
    counted = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert (counted, len(spans) > 0) == (100 * model.billed, True)
    assert [record.message for record in caplog.records if record.name == "runspan"] == []


def test_architecture_names_every_folder_and_no_other():
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named, wing = set(), None
    for first, second in re.findall(
        r"^\| (?:`(\w+)` )?\| (?:`(\w+)`|Its own files) \|", text, re.M
    ):
        wing = first or wing
        named |= {wing, f"{wing}/{second}".rstrip("/")}
    source = ROOT / "src" / "runspan"
    packages = [*source.glob("*/__init__.py"), *source.glob("*/*/__init__.py")]
    assert named == {path.parent.relative_to(source).as_posix() for path in packages}
