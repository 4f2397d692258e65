"""An integration that is written from the manual alone traces ordinary Python truly."""

import inspect
import os
import sys
import types
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

import runspan
from runspan import wire
from runspan.events import Dispatch, Retrieval, Tool
from runspan.integrations import watched
from runspan.testing import check_trace


class Base:
    def lookup(self, order):
        return "sent"


class Agent(Base):
    def run_stream(self, prompt):
        yield "It "
        yield self.lookup(order="A-1")


library = types.ModuleType("library")
library.search = lambda query, limit=3: ["a page"]


@pytest.fixture
def installed(recorded, tmp_path, monkeypatch):
    """`spans = installed(install)` loads it through an entry point, as a package's would be."""

    def load(install):
        (folder := tmp_path / "loom-1.dist-info").mkdir()
        (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: loom\nVersion: 1\n")
        (folder / "entry_points.txt").write_text("[runspan.integrations]\nloom = loom:install\n")
        module = types.ModuleType("loom")
        module.install = install
        monkeypatch.setitem(sys.modules, "loom", module)
        monkeypatch.syspath_prepend(tmp_path)
        return recorded("loom")[1]

    return load


def parents(spans):
    names = {span.context.span_id: span.name for span in spans()}
    return {span.name: span.parent and names[span.parent.span_id] for span in spans()}


def test_a_traced_generator_is_one_run_with_an_inherited_method_beneath_it(installed):
    def install(host):
        host.trace(Agent, "run_stream", lambda agent, given: host.start(Dispatch(name="a")))
        host.trace(Agent, "lookup", lambda agent, given: host.start(Tool(name="lookup")))

    spans = installed(install)
    assert list(Agent().run_stream("Where?")) == ["It ", "sent"]
    assert Base().lookup("A-2") == "sent"
    assert parents(spans) == {"invoke_agent a": None, "execute_tool lookup": "invoke_agent a"}
    assert len(spans()) == 2
    check_trace(spans())


def test_a_module_s_function_gives_its_arguments_by_their_names(installed):
    seen = []

    def start(host, given):
        seen.append(given)
        return host.start(Retrieval(source="pages"))

    installed(lambda host: host.trace(library, "search", lambda _, given: start(host, given)))
    library.search("returns", 5)
    assert seen == [{"query": "returns", "limit": 5}]


def test_an_install_function_may_have_an_option(installed):
    def install(host, verbose=False):
        host.trace(Base, "lookup", lambda base, given: host.start(Tool(name="lookup")))

    spans = installed(install)
    Base().lookup("A-1")
    assert parents(spans) == {"execute_tool lookup": None}


def test_a_generator_that_is_closed_inside_another_scope_leaves_that_scope_current(recorded):
    tel, spans = recorded()

    def stream():
        with ExitStack() as stack:
            stack.enter_context(tel.task("stream"))
            yield 1

    with tel.workflow("run"):
        next(chunks := stream())
        with tel.task("reader"):
            chunks.close()
            tel.tool("next").start().end()
    assert parents(spans)["execute_tool next"] == "task reader"


def test_the_application_s_own_class_is_not_taken_for_a_framework_s(recorded):
    """Many applications have a package named `agents`."""

    @dataclass
    class Session:
        topic: str

    Session.__module__ = "agents"
    tel, spans = recorded()
    tel.tool("book")(lambda session, seats: None)(Session("trains"), 2)
    assert "trains" in spans()[0].attributes["gen_ai.tool.call.arguments"]


def test_setting_up_never_takes_a_variable_from_the_environment(tmp_path, monkeypatch):
    """Another thread may be starting a child process that needs it."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    missing = []

    def look(frame, event, argument):
        if event == "call" and "OTEL_EXPORTER_OTLP_PROTOCOL" not in os.environ:
            missing.append(inspect.getframeinfo(frame, 0).function)

    sys.setprofile(look)
    try:
        tel = runspan.connect("file", path=tmp_path / "spans.json", on_error=lambda error: None)
    finally:
        sys.setprofile(None)
    tel.close()
    assert not missing


class Events:
    """A client's stream, which is opened with `with`."""

    def __init__(self, *texts):
        self.closed, self._texts = False, iter(texts)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.closed = True

    def __iter__(self):
        return self

    def __next__(self):
        return {"choices": [{"delta": {"content": next(self._texts)}}]}


class Client:
    def stream(self, request):
        return Events("It ", "left.")


def test_a_stream_that_is_opened_with_with_is_heard_and_its_leaving_ends_the_call(installed):
    def install(host):
        def stream(wrapped, client, args, kwargs):
            with host.model_call(wire.CHAT_COMPLETIONS, args[0]) as call:
                return watched(wrapped(*args), call)

        host.patch(Client, "stream", stream)

    spans = installed(install)
    with Client().stream({"model": "m"}) as events:
        next(events)
        assert not spans()
    (chat,) = spans()
    assert events.closed and chat.attributes["runspan.outcome"] == "cancelled"
    assert "It " in chat.attributes["gen_ai.output.messages"]


def test_a_traced_call_that_returns_a_stream_lasts_until_that_is_read(installed):
    spans = installed(lambda host: host.trace(Client, "stream", lambda *_: host.start(Dispatch())))
    events = Client().stream({})
    assert not spans()
    assert len(list(events)) == 2
    assert [span.attributes["runspan.outcome"] for span in spans()] == ["done"]


def test_a_request_that_cannot_be_read_still_gives_a_call_that_takes_its_failure(installed):
    hosts = []
    spans = installed(hosts.append)
    with pytest.raises(ConnectionError), hosts[0].model_call(wire.MESSAGES, None):
        raise ConnectionError
    assert [span.attributes["error.type"] for span in spans()] == ["ConnectionError"]
