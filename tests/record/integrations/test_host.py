"""`Host`, as the author of an outside integration meets it."""

import ast
import importlib
import re
import sys

import pytest
from opentelemetry import context
from support.needs import ROOT
from support.traced import outcome

from runspan.events import Task, Tool

EXAMPLE = ROOT / "examples" / "own_integration"
CALL = {"id": "c1", "function": {"name": "lookup", "arguments": {"order": "A-1"}}}


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Installs a distribution with one entry point, as pip would."""

    def offer(line, source=None):
        info = tmp_path / "outside-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[runspan.integrations]\n{line}\n")
        (tmp_path / "outside.py").write_text(source or "")
        monkeypatch.syspath_prepend(tmp_path)

    yield offer
    sys.modules.pop("outside", None)


@pytest.fixture
def tinyagent(offer, monkeypatch):
    line = re.search(r"^tinyagent = .*", (EXAMPLE / "pyproject.toml").read_text(), re.MULTILINE)
    offer(line[0].replace('"', ""))
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module("tinyagent")


@pytest.fixture
def host(offer, tel):
    offer("outside = outside:install", "hosts = []\ninstall = hosts.append")
    tel.instrument("outside")
    return sys.modules["outside"].hosts[0]


def model(messages):
    said = {"tool_calls": [CALL]} if len(messages) == 1 else {"content": "It left."}
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    return {"model": "m", "choices": [{"message": {"role": "assistant", **said}}], "usage": usage}


def test_example_is_found_by_its_entry_point_and_comes_off(cap, tel, tinyagent):
    def lookup(order):
        return "sent"

    refs, agent = [], tinyagent.Agent("helper", model, [lookup])
    handle = tel.instrument("tinyagent", on_run_end=refs.append)
    assert agent.run("Where?", thread="t-1") == "It left."
    handle.uninstrument()
    agent.run("Where?")
    assert cap.tree().splitlines() == [
        "invoke_agent helper",
        "  chat m",
        "  execute_tool lookup",
        "  chat m",
    ]
    assert cap.attributes("invoke_agent helper")["runspan.usage.input_tokens"] == 14
    assert [int(ref.span_id, 16) for ref in refs] == [cap.spans[-1].context.span_id]


def test_control_flow_is_no_failure_and_an_odd_reply_is_only_reported(cap, tel, tinyagent):
    def lookup(order):
        raise tinyagent.NeedsApproval

    tel.instrument("tinyagent")
    agent = tinyagent.Agent("a", lambda messages: model(messages) | {"usage": None}, [lookup])
    with pytest.raises(tinyagent.NeedsApproval):
        agent.run("Where?")
    assert [outcome(span) for span in cap.spans] == ["done", "paused", "paused"]
    assert "reading a reply failed with TypeError" in cap.reported()[0]


def test_nothing_is_traced_under_the_suppression_key(cap, host):
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    with host.start(Task(name="hidden")) as hidden:
        hidden.record(output="x")
    context.detach(token)
    host.start(Tool(name="beneath"), parent=hidden).finish()
    host.start(Task(name="seen")).finish()
    assert cap.tree() == "task seen"


def test_our_integrations_touch_nothing_private_of_runspan():
    def private_attributes(path, of_self):
        return {
            node.attr
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)
            if of_self or getattr(node.value, "id", None) != "self"
        }

    folder = ROOT / "src" / "runspan" / "_record" / "integrations"
    machinery = {folder / name for name in ("host.py", "registry.py", "calls.py")}
    owners = [*machinery, folder.parent / "telemetry.py"]
    private = {name for path in owners for name in private_attributes(path, of_self=True)}
    assert {"_engine", "_node"} <= private
    for path in set(folder.rglob("*.py")) - machinery:
        assert not private_attributes(path, of_self=False) & private, path.name
