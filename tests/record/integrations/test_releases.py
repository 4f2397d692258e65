"""One small program for each library, which is traced on whatever release is installed.

Each program uses only public API that its library had on 2025-12-29 and still has, and CI also runs
it on `requirements-oldest.txt`. `test_untraced` holds the scenario itself and needs no integration.
Every other case calls a bare `instrument()`, and judges the run by its exported spans alone.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.models import ModelServer, Said
from support.needs import ROOT
from support.refund_run import billed, chats, of_kind, roots, tokens

import runspan

# The libraries read these when they are imported, so every import of one is inside a function.
os.environ.update(
    HF_HUB_OFFLINE="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_BLOG_POSTS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_MODE="PRODUCTION",
    NO_GCE_CHECK="true",
    NO_PROXY="127.0.0.1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)

SYSTEM = "Answer in one line."
QUESTION = "Where is my order?"
ORDER = "order-41"
STATUS = "left the depot"
FAILURE = "the ledger is locked"
ANSWER = "It will be with you on Friday."
CALL_ID = "call_from_the_wire"

GPT, CLAUDE, GEMINI = "gpt-4o-mini", "claude-haiku-4-5", "gemini-2.5-flash"


def lookup(order_id: str) -> str:
    """Tells where an order is."""
    return STATUS


def refund(order_id: str) -> str:
    """Pays an order back."""
    raise PermissionError(FAILURE)


# The scripted model


ANSWERS = Said(input=211, output=29, cached=64, text=ANSWER)


def asks_for(tool):
    return Said(input=101, output=13, calls=((CALL_ID, tool, {"order_id": ORDER}),))


def script(request):
    """It asks for the tool that is on offer, once, and then answers."""
    body = json.loads(request)
    if not body.get("tools") or CALL_ID in request:
        return ANSWERS
    (offered,) = body["tools"]
    return asks_for(offered.get("function", offered)["name"])


@pytest.fixture
def model():
    with ModelServer(script) as server:
        yield server


@contextmanager
def refusing_other_hosts():
    """A library that starts to look something up is stopped, and the case says so."""
    resolve, refused = socket.getaddrinfo, []

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise socket.gaierror(f"{host} is not the scripted model")
        return resolve(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        patch.delenv("OPENAI_API_KEY", raising=False)  # With one, OpenAI Agents uploads its traces.
        yield
    assert not refused


@pytest.fixture(autouse=True)
def only_loopback():
    with refusing_other_hosts():
        yield


# Reading the spans


def tools(spans, key):
    return [span.attributes.get(key) for span in of_kind(spans, "execute_tool")]


def above(span, spans):
    by_id = {other.context.span_id: other for other in spans}
    while span.parent and (span := by_id.get(span.parent.span_id)):
        yield span


def settled(tel, spans):
    """Some libraries report from other threads, so a span, or its double, may come late."""
    tel.flush()
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline:
        if chats(spans()) and not any(span.parent for span in roots(spans())):
            break
        time.sleep(0.02)
    time.sleep(0.05)
    return spans()


def is_installed(distribution):
    try:
        return bool(metadata.version(distribution))
    except metadata.PackageNotFoundError:
        return False


# What is asked of every program


class Cases:
    """A program's class has `run(url)`, and `needs`: each distribution, with its module.

    A library that is installed and cannot be imported fails its cases, and does not skip them.
    """

    replies = (ANSWERS,)
    operations = ()

    @classmethod
    def can_run(cls):
        return all(map(is_installed, cls.needs))

    def load(self):
        for module in self.needs.values():
            import_module(module)

    @pytest.fixture(autouse=True)
    def library(self, only_loopback):
        if not self.can_run():
            pytest.skip(f"needs {' and '.join(self.needs)}")
        self.load()

    @pytest.fixture
    def trace(self, recorded, model):
        tel, spans = recorded()
        tel.instrument()
        self.result(model)
        return settled(tel, spans)

    def result(self, model):
        return self.run(model.url)

    def test_untraced(self, model):
        assert self.result(model) == ANSWER
        assert tuple(model.replies) == self.replies

    def test_result_and_requests_are_as_untraced(self, recorded, model):
        untraced = self.result(model), model.requests
        model.forget()
        recorded()[0].instrument()
        assert (self.result(model), model.requests) == untraced

    def test_run_is_one_trace(self, trace):
        assert [root.parent for root in roots(trace)] == [None]
        assert len({span.context.trace_id for span in trace}) == 1

    def test_each_model_call_and_token_counts_once(self, trace, model):
        assert [tokens([span]) for span in chats(trace)] == [reply[:3] for reply in model.replies]
        assert tokens(trace) == billed(model.replies)
        asked = {span.attributes.get("gen_ai.request.model") for span in chats(trace)}
        assert asked == {self.model_name}

    def test_nothing_reaches_on_error_from_the_run(self, recorded, model):
        """What `instrument()` itself reports may concern any library, and has its own case."""
        faults = []
        tel, spans = recorded(on_error=faults.append)
        tel.instrument()
        faults.clear()
        self.result(model)
        settled(tel, spans)
        assert faults == []


class Chain(Cases):
    """The library has a run of its own around its model calls."""

    model_name = GPT
    operations = ("invoke_agent", "invoke_workflow")

    def test_calls_are_beneath_an_agent_or_workflow(self, trace):
        calls = of_kind(trace, "chat", "execute_tool")
        assert calls and all(of_kind(above(span, trace), *self.operations) for span in calls)

    def test_no_span_has_failed(self, trace):
        assert trace and [span.name for span in trace if not span.status.is_ok] == []


class Agent(Chain):
    """The model asks for one tool and then answers."""

    tool, replies = staticmethod(lookup), (asks_for("lookup"), ANSWERS)

    def test_untraced(self, model):
        super().test_untraced(model)
        assert STATUS in json.dumps(model.requests[-1])
        assert [bool(body.get("stream")) for body in model.requests] == [self.streams] * 2

    @property
    def streams(self):
        return isinstance(self, Streamed)

    def test_tool_has_a_span_with_its_name(self, trace):
        assert tools(trace, "gen_ai.tool.name") == [self.tool.__name__]

    def test_tool_has_the_wires_call_id(self, trace):
        assert tools(trace, "gen_ai.tool.call.id") == [CALL_ID]


class Streamed:
    """The same agent, whose answer is read piece by piece from `stream(url)`."""

    def result(self, model):
        async def main():
            return "".join([piece async for piece in self.stream(model.url)])

        return asyncio.run(main())


class FailingTool:
    """The same agent, whose tool raises. By default that ends the run, or the model is told."""

    tool, ends_the_run = staticmethod(refund), True
    test_no_span_has_failed = None

    def result(self, model):
        try:
            return self.run(model.url)
        except PermissionError as error:
            return repr(error)

    def test_untraced(self, model):
        if self.ends_the_run:
            expected = repr(PermissionError(FAILURE)), [asks_for("refund")]
        else:
            expected = ANSWER, [asks_for("refund"), ANSWERS]
        assert (self.result(model), model.replies) == expected

    def test_tool_has_failed_and_the_run_only_if_it_raised(self, trace):
        assert [span.status.is_ok for span in of_kind(trace, "execute_tool")] == [False]
        assert all(tools(trace, "error.type"))
        assert [root.status.is_ok for root in roots(trace)] == [not self.ends_the_run]
        assert all(span.status.is_ok for span in chats(trace))


# The programs

ASKED = [{"role": "user", "content": QUESTION}]


class TestOpenAI(Cases):
    needs, model_name = {"openai": "openai"}, GPT

    def run(self, url):
        from openai import OpenAI

        with OpenAI(base_url=url, api_key="unused", max_retries=0) as client:
            reply = client.chat.completions.create(model=GPT, messages=ASKED)
        return reply.choices[0].message.content


class TestAnthropic(Cases):
    needs, model_name = {"anthropic": "anthropic"}, CLAUDE

    def run(self, url):
        from anthropic import Anthropic

        with Anthropic(base_url=url, api_key="unused", max_retries=0) as client:
            reply = client.messages.create(model=CLAUDE, max_tokens=99, messages=ASKED)
        return reply.content[0].text


class TestGoogleGenAI(Cases):
    needs, model_name = {"google-genai": "google.genai"}, GEMINI

    def run(self, url):
        from google.genai import Client

        with Client(vertexai=False, api_key="unused", http_options={"base_url": url}) as client:
            return client.models.generate_content(model=GEMINI, contents=QUESTION).text


class TestLiteLLM(Cases):
    """LiteLLM reaches Claude through no vendor's client, so nothing else can trace the call."""

    needs, model_name = {"litellm": "litellm"}, CLAUDE

    def load(self):
        """Release 1.80 downloads a tokenizer, unless it is shown the copy that it came with."""
        copy = metadata.distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
        os.environ["TIKTOKEN_CACHE_DIR"] = str(copy)
        super().load()

    def run(self, url):
        from litellm import completion

        reply = completion(f"anthropic/{CLAUDE}", ASKED, api_base=url, api_key="unused")
        return reply.choices[0].message.content


def langchain_model(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=GPT, base_url=url, api_key="unused", max_retries=0, stream_usage=True)


class TestLangChain(Chain):
    needs = {"langchain-core": "langchain_core", "langchain-openai": "langchain_openai"}

    def run(self, url):
        from langchain_core.output_parsers import StrOutputParser
        from langchain_core.prompts import ChatPromptTemplate

        prompt = ChatPromptTemplate.from_messages([("system", SYSTEM), ("human", "{question}")])
        return (prompt | langchain_model(url) | StrOutputParser()).invoke({"question": QUESTION})


class LangGraph(Agent):
    needs = {"langgraph": "langgraph.graph", "langchain-openai": "langchain_openai"}

    def graph(self, url):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        llm = langchain_model(url).bind_tools([self.tool])
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [llm.invoke(state["messages"])]})
        graph.add_node("tools", ToolNode([self.tool]))
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", tools_condition)
        graph.add_edge("tools", "model")
        return graph.compile(name="support")

    def run(self, url):
        return self.graph(url).invoke({"messages": ASKED})["messages"][-1].content

    async def stream(self, url):
        pieces = self.graph(url).astream({"messages": ASKED}, stream_mode="messages")
        async for message, source in pieces:
            if source["langgraph_node"] == "model":
                yield message.content


class TestLangGraph(LangGraph):
    pass


class TestLangGraphStreamed(Streamed, LangGraph):
    pass


class TestLangGraphFailingTool(FailingTool, LangGraph):
    pass


class OpenAIAgents(Agent):
    needs, operations = {"openai-agents": "agents"}, ("invoke_agent",)

    def load(self):
        """This stops the uploads to OpenAI, and leaves the SDK's tracing on."""
        import_module("agents").set_trace_processors([])

    def agent(self, url):
        import agents
        from openai import AsyncOpenAI

        client = AsyncOpenAI(base_url=url, api_key="unused", max_retries=0)
        return agents.Agent(
            name="support",
            instructions=SYSTEM,
            model=agents.OpenAIResponsesModel(GPT, client),
            tools=[agents.function_tool(self.tool)],
        )

    def run(self, url):
        from agents import Runner

        return asyncio.run(Runner.run(self.agent(url), QUESTION)).final_output

    async def stream(self, url):
        from agents import Runner

        async for event in Runner.run_streamed(self.agent(url), QUESTION).stream_events():
            if event.type == "raw_response_event" and event.data.type.endswith("output_text.delta"):
                yield event.data.delta


class TestOpenAIAgents(OpenAIAgents):
    def test_setting_the_processors_raises_nothing_and_the_run_is_still_traced(
        self, recorded, model
    ):
        import agents

        tel, spans = recorded()
        tel.instrument()
        agents.set_trace_processors([])
        assert self.result(model) == ANSWER
        assert tools(settled(tel, spans), "gen_ai.tool.name") == ["lookup"]
        assert tokens(spans()) == billed(model.replies)

    def test_uninstrument_raises_nothing_and_ends_the_tracing(self, recorded, model):
        import agents

        faults = []
        tel, spans = recorded(on_error=faults.append)
        handle = tel.instrument()
        faults.clear()
        handle.uninstrument()
        assert self.result(model) == ANSWER
        agents.set_trace_processors([])
        tel.flush()
        assert (faults, [span.name for span in spans()]) == ([], [])


class TestOpenAIAgentsStreamed(Streamed, OpenAIAgents):
    pass


class TestOpenAIAgentsFailingTool(FailingTool, OpenAIAgents):
    ends_the_run = False


class PydanticAI(Agent):
    needs, operations = {"pydantic-ai-slim": "pydantic_ai", "openai": "openai"}, ("invoke_agent",)

    def agent(self, url):
        import pydantic_ai
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        llm = OpenAIChatModel(GPT, provider=OpenAIProvider(base_url=url, api_key="unused"))
        return pydantic_ai.Agent(llm, name="support", instructions=SYSTEM, tools=[self.tool])

    def run(self, url):
        return asyncio.run(self.agent(url).run(QUESTION)).output

    async def stream(self, url):
        async with self.agent(url).run_stream(QUESTION) as run:
            async for piece in run.stream_text(delta=True):
                yield piece


class TestPydanticAI(PydanticAI):
    pass


class TestPydanticAIStreamed(Streamed, PydanticAI):
    pass


class TestPydanticAIFailingTool(FailingTool, PydanticAI):
    pass


# What is asked of `instrument()` itself

PROGRAMS = (
    TestOpenAI,
    TestAnthropic,
    TestGoogleGenAI,
    TestLiteLLM,
    TestLangChain,
    TestLangGraph,
    TestOpenAIAgents,
    TestPydanticAI,
)
MODULES = {"langgraph", *(module for program in PROGRAMS for module in program.needs.values())}


def present():
    found = [program for program in PROGRAMS if program.can_run()]
    return found or pytest.skip("needs one of the libraries")


def test_instrument_reports_no_fault_with_every_library_imported(recorded):
    for program in present():
        program().load()
    faults = []
    recorded(on_error=faults.append)[0].instrument()
    assert [str(fault) for fault in faults] == []


@pytest.mark.slow
def test_instrument_imports_no_library_and_traces_each_that_is_imported_later():
    heard = in_a_new_process(present())
    assert heard == {"imported": [], "untraced": [], "faults": []}


@pytest.mark.slow
def test_langchain_is_traced_where_langgraph_is_not_installed(tmp_path):
    """The new process sees the installed packages, less LangGraph and the other frameworks."""
    if not TestLangChain.can_run():
        pytest.skip("needs langchain-core and langchain-openai")
    packages = Path(metadata.distribution("langchain-core").locate_file(""))
    others = ("agents", "openai_agents", "pydantic_ai", "litellm", "google_genai", "mcp")
    for entry in packages.iterdir():
        name = entry.name.partition("-")[0]
        if name != "langchain" and not name.startswith(("langgraph", *others)):
            (tmp_path / entry.name).symlink_to(entry)
    heard = in_a_new_process([TestLangChain], moved={str(packages): str(tmp_path)})
    assert (heard["untraced"], heard["faults"]) == ([], [])


START = """
import json, runpy, sys
file, tests, moved, names = json.loads(sys.argv[1])
sys.path[:] = [moved.get(path, path) for path in (*sys.path, tests)]
runpy.run_path(file)["instrument_and_then_import"](names)
"""


def in_a_new_process(programs, moved=None):
    given = [__file__, str(ROOT / "tests"), moved or {}, [program.__name__ for program in programs]]
    command = [sys.executable, "-c", START, json.dumps(given)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1])


def instrument_and_then_import(names):
    exporter, provider, faults, untraced = InMemorySpanExporter(), TracerProvider(), [], []
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with refusing_other_hosts(), ModelServer(script) as model:
        tel = runspan.Telemetry(tracer_provider=provider, on_error=faults.append)
        tel.instrument()
        imported = sorted(MODULES & sys.modules.keys())
        for program in (kind() for kind in PROGRAMS if kind.__name__ in names):
            exporter.clear()
            model.forget()
            program.load()
            assert program.result(model) == ANSWER
            spans = settled(tel, exporter.get_finished_spans)
            called = [name for reply in model.replies for _, name, _ in reply.calls]
            if not (
                len(roots(spans)) == 1
                and tokens(spans) == billed(model.replies)
                and tools(spans, "gen_ai.tool.name") == called
                and (not program.operations or of_kind(spans, *program.operations))
            ):
                untraced.append(type(program).__name__)
        tel.close()
    print(json.dumps({"imported": imported, "untraced": untraced, "faults": [*map(str, faults)]}))
