"""Resumed runs, structured answers, categories and other tracers' files are read truly."""

import asyncio
import itertools
import json
import threading
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.cli import in_a_process
from support.cli import runspan as command

import runspan
from runspan import Price, evaluators

HOST = "models.test"
START = 1_780_000_000  # the files below count seconds from here
TRACE = "5b8efff798038103d269b633813fc60c"
NUMBERS = itertools.count()
COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
FIGURES = ("model_calls", "input_tokens", "output_tokens")
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}


def completion(text=None, *, calls=None, model="m", tokens=(100, 10)):
    """A reply that says `text`, and calls each tool in `calls` with its arguments."""
    message = {"role": "assistant", "content": text}
    for name, arguments in (calls or {}).items():
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{name}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = dict(zip(COUNTS, (*tokens, sum(tokens)), strict=True))
    head = {"id": f"r{next(NUMBERS)}", "object": "chat.completion", "created": 1, "model": model}
    return {**head, "choices": [choice], "usage": usage}


def http(*replies, asynchronous=False):
    """An HTTP client that opens no socket."""
    httpx = pytest.importorskip("httpx2")
    waiting = list(replies)
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=waiting.pop(0)))
    return (httpx.AsyncClient if asynchronous else httpx.Client)(transport=transport)


def async_openai(*replies):
    wire = {"base_url": f"http://{HOST}/v1", "http_client": http(*replies, asynchronous=True)}
    return pytest.importorskip("openai").AsyncOpenAI(api_key="none", max_retries=0, **wire)


def langchain_model(*replies):
    wire = {"base_url": f"http://{HOST}/v1", "http_client": http(*replies)}
    return pytest.importorskip("langchain_openai").ChatOpenAI(model="m", api_key="none", **wire)


def pydantic_ai_model(name, *replies):
    pytest.importorskip("pydantic_ai")
    client = async_openai(*replies)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


def printed(*arguments):
    done = command(*arguments)
    assert done.exit_code == 0, done.stderr[:200]
    return done.stdout


def total(path, *names):
    found = json.loads(printed("report", path, "--json"))["total"]
    return [found[name] for name in names]


def only_run(source):
    (run,) = evaluators.runs(source)
    return run


def to_file(path):
    return runspan.connect("file", path=path, privacy=runspan.Privacy(content=True))


def moment(seconds):
    when = datetime.fromtimestamp(START + seconds, timezone.utc)
    return when.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def span(number, name, parent, start, end, attributes=None, *, scope="app"):
    """A span as CloudWatch keeps it. The times are seconds."""
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        **({"parentSpanId": f"{parent:016x}"} if parent else {}),
        "name": name,
        "scope": {"name": scope},
        "startTimeUnixNano": START * 10**9 + round(start * 1e9),
        "endTimeUnixNano": START * 10**9 + round(end * 1e9),
        "attributes": attributes or {},
    }


def console(number, name, parent, start, end, attributes):
    """A span as the SDK's `to_json` gives it. One that is still open has no `end`."""
    return {
        "name": name,
        "context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{number:016x}", "trace_state": "[]"},
        "kind": "SpanKind.INTERNAL",
        "parent_id": f"0x{parent:016x}" if parent else None,
        "start_time": moment(start),
        "end_time": None if end is None else moment(end),
        "status": {"status_code": "UNSET"},
        "attributes": attributes,
    }


def log(number, asked, answered):
    """The document in which CloudWatch keeps the content of span `number`."""
    body = {
        "input": {"messages": [{"role": "user", "content": each} for each in asked]},
        "output": {"messages": [{"role": "assistant", "content": answered}]},
    }
    ids = {"traceId": TRACE, "spanId": f"{number:016x}"}
    return {**ids, "scope": {"name": "app"}, "timeUnixNano": START * 10**9, "body": body}


def counts(given, made):
    return {"gen_ai.usage.input_tokens": given, "gen_ai.usage.output_tokens": made}


@pytest.fixture
def saved(tmp_path):
    """`saved(record, ...)` writes one record on each line."""

    def write(*records):
        path = tmp_path / "saved.json"
        path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
        return path

    return write


# A run that paused, and was resumed.


def pause_and_resume_graph(reply):
    graph = pytest.importorskip("langgraph.graph")
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    def approve(state):
        interrupt("May I?")
        return {"messages": [("assistant", "The refund is on its way.")]}

    builder = graph.StateGraph(graph.MessagesState).add_node(approve)
    app = builder.add_edge(graph.START, "approve").compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t1"}}
    app.invoke({"messages": [("user", "Refund my kettle.")]}, config)
    app.invoke(Command(resume=reply), config)


def test_resumed_graph_is_read_with_its_last_outcome_and_answer(recorded):
    _, spans = recorded("langgraph")
    pause_and_resume_graph("yes")
    run = only_run(spans())
    assert run.question == "Refund my kettle."
    assert (run.outcome, run.answer) == ("done", "The refund is on its way.")


def test_run_that_fails_after_it_is_resumed_fails_the_comparison(tmp_path):
    for name, outcome in {"old.json": "done", "new.json": "failed"}.items():
        with to_file(tmp_path / name) as tel:
            with tel.dispatch("clerk", input="Refund my kettle.") as first:
                first.record(outcome="paused")
            with tel.dispatch("clerk", parent=first.ref.token()) as second:
                second.record(outcome=outcome)
            tel.score("polite", 1, target=first)
    assert command("compare", tmp_path / "old.json", tmp_path / "new.json").exit_code == 1
    assert total(tmp_path / "new.json", "runs", "failed_runs") == [1, 1]


def test_persons_reply_to_an_interrupt_is_in_the_trace(recorded):
    _, spans = recorded("langgraph")
    pause_and_resume_graph("only half of it")
    assert any("only half of it" in each.to_json() for each in spans())


# Structured output.


def test_langchain_agents_structured_response_is_its_answer(recorded):
    agents = pytest.importorskip("langchain.agents")
    from langchain.agents.structured_output import ToolStrategy
    from pydantic import BaseModel

    class Shelf(BaseModel):
        aisle: str

    def locate() -> str:
        """Finds an item."""
        return "see the map"

    _, spans = recorded("langgraph")
    looks = completion("Let me look.", calls={"locate": {}})
    model = langchain_model(looks, completion(calls={"Shelf": {"aisle": "garden"}}))
    agent = agents.create_agent(model, [locate], response_format=ToolStrategy(Shelf))
    agent.invoke({"messages": ["Where are the rakes?"]})
    assert "garden" in only_run(spans()).answer


# Scores that are categories.


def test_report_says_how_many_scores_each_category_has(tmp_path):
    tones = {"calm.json": ["warm", "warm", "curt"], "tense.json": ["warm", "curt", "curt"]}
    for name, labels in tones.items():
        with to_file(tmp_path / name) as tel:
            for label in labels:
                with tel.dispatch("clerk"):
                    tel.score("tone", label=label)
    calm, tense = (total(tmp_path / name, "scores") for name in tones)
    assert calm != tense
    table = printed("report", tmp_path / "tense.json")
    assert "warm" in table and "curt" in table


# Async judges.


@pytest.fixture
def grader():
    """The address of a model that always says yes, and keeps its connections open."""

    class Model(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = json.dumps(completion("yes")).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_async_judges_client_still_works_in_a_second_evaluation(recorded, grader):
    client = pytest.importorskip("openai").AsyncOpenAI(api_key="none", base_url=grader, timeout=5)

    async def helpful(run):
        asked = [{"role": "user", "content": run.answer}]
        reply = await client.chat.completions.create(model="m", messages=asked)
        return reply.choices[0].message.content == "yes"

    errors = []
    for version in ("old", "new"):
        tel, spans = recorded()
        tel.dispatch("clerk", input="Hello").start().end(output=version)
        judged = evaluators.evaluate_runs(tel, evaluators.runs(spans()), [helpful])
        errors += [judgement.error for judgement in judged]
    assert errors == [None, None]


# A fallback that turns a reply down.


def fall_back_from_an_empty_promise():
    small = pydantic_ai_model("small", completion("TODO", model="small", tokens=(1000, 0)))
    large = pydantic_ai_model("large", completion("Aisle 4", model="large", tokens=(1000, 0)))
    from pydantic_ai import Agent, ModelResponse
    from pydantic_ai.models.fallback import FallbackModel

    def is_useless(response: ModelResponse) -> bool:
        return response.text == "TODO"

    asyncio.run(Agent(FallbackModel(small, large, fallback_on=is_useless)).run("Where are rakes?"))


def test_reply_that_a_fallback_turned_down_has_its_own_models_price(recorded):
    prices = {"small": Price(input=1, output=1), "large": Price(input=100, output=100)}
    _, spans = recorded("pydantic_ai", "openai", prices=prices)
    fall_back_from_an_empty_promise()
    usage = only_run(spans()).usage
    assert (usage.input, usage.cost) == (2000, pytest.approx(0.001 + 0.1))


def test_reply_that_a_fallback_turned_down_is_no_fault_of_telemetry(recorded):
    faults = []
    recorded("pydantic_ai", "openai", on_error=faults.append)
    fall_back_from_an_empty_promise()
    assert faults == []


# Other tracers' files: each token once.


def test_call_that_two_other_tracers_saw_in_separate_branches_counts_once(saved):
    """Two calls have the same counts, one after the other. Each has a span from both tracers."""
    llm = {"openinference.span.kind": "LLM", "llm.model_name": "m"}
    llm |= {"llm.token_count.prompt": 120, "llm.token_count.completion": 30}
    framework = {"scope": "openinference.instrumentation.langchain"}
    client = {"scope": "opentelemetry.instrumentation.botocore.bedrock-runtime"}
    path = saved(
        span(1, "POST /ask", None, 0, 5),
        span(2, "graph", 1, 0.1, 4.9, {"openinference.span.kind": "CHAIN"}, **framework),
        span(3, "ChatModel", 2, 1, 2, llm, **framework),
        span(4, "chat m", 1, 1.002, 1.999, CHAT | counts(120, 30), **client),
        span(5, "ChatModel", 2, 3, 4, llm, **framework),
        span(6, "chat m", 1, 3.002, 3.999, CHAT | counts(120, 30), **client),
    )
    assert total(path, *FIGURES) == [2, 240, 60]


def test_agents_total_is_not_added_to_the_calls_beside_it(saved):
    """When it streams, Microsoft's Agent Framework puts the calls beside their agent's span."""
    path = saved(
        console(1, "executor.process clerk", None, 0, 5, {}),
        console(2, "invoke_agent clerk", 1, 0.1, 4.9, AGENT | counts(300, 50)),
        console(3, "chat m", 1, 1, 2, CHAT | counts(120, 30)),
        console(4, "chat m", 1, 3, 4, CHAT | counts(180, 20)),
    )
    assert total(path, *FIGURES) == [2, 300, 50]


def test_report_reads_the_ended_copy_of_a_span_that_was_also_written_at_its_start(saved):
    path = saved(
        console(1, "chat m", None, 0, None, CHAT),
        console(1, "chat m", None, 0, 2, CHAT | counts(120, 30)),
    )
    assert total(path, *FIGURES, "p50_s") == [1, 120, 30, 2]


# Other tracers' files: what was said.


def test_cloudwatch_document_whose_content_is_a_list_of_messages_is_read(saved):
    def listed(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    path = saved(
        span(1, "invoke_agent clerk", None, 0, 3, AGENT),
        span(2, "chat m", 1, 1, 2, CHAT | counts(120, 30)),
        log(2, [listed("user", "Where are the rakes?")], listed("assistant", "In aisle four.")),
    )
    run = only_run(path)
    assert (run.question, run.answer) == ("Where are the rakes?", "In aisle four.")


def test_conversation_does_not_take_a_routers_choice_for_the_assistants_words(saved):
    reply = {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "Aisle four."}
    choice = json.dumps({"outputs": "__end__", "kwargs": {"tags": []}})
    router = {"traceloop.span.kind": "task", "traceloop.entity.output": choice}
    path = saved(
        span(1, "graph.workflow", None, 0, 4, {"traceloop.span.kind": "workflow"}),
        span(2, "chat m", 1, 1, 2, CHAT | reply),
        span(3, "route.task", 1, 2.5, 3, router),
    )
    said = printed("show", path, "--conversation").splitlines()
    assert [line for line in said if line.startswith("assistant")] == ["assistant: Aisle four."]


def test_import_withholds_the_prompt_that_an_unknown_tracer_put_above_a_model_call(saved):
    wrapper = {
        "acme.span.kind": "agent",
        "acme.entity.input": json.dumps({"args": ["Where are the rakes?"]}),
        "acme.entity.output": "They are in aisle four.",
    }
    path = saved(
        span(1, "POST /ask", None, 0, 4, {"url.path": "/ask/stock"}),
        span(2, "clerk.agent", 1, 0.5, 3, wrapper),
        span(3, "chat m", 2, 1, 2, CHAT | counts(120, 30)),
    )
    sent = in_a_process("import", path, "--otlp-json", "-").stdout
    assert "/ask/stock" in sent
    assert "rakes" not in sent and "aisle" not in sent


# Other tracers' files: names and shapes.


def test_report_counts_a_call_under_other_names_or_says_that_it_found_none(saved):
    call = {"span_type": "LLM", "llm.usage.prompt_tokens": 120, "llm.usage.completion_tokens": 30}
    path = saved(console(1, "ask_model", None, 0, 2, call))
    done = command("report", path, "--json")
    assert done.stderr or total(path, *FIGURES) == [1, 120, 30]


def test_rows_of_the_collectors_clickhouse_table_are_read(saved):
    def row(number, name, parent, attributes):
        return {
            "Timestamp": f"2026-05-04 09:00:0{number}.250000",
            "TraceId": TRACE,
            "SpanId": f"{number:016x}",
            "ParentSpanId": f"{parent:016x}" if parent else "",
            "SpanName": name,
            "SpanKind": "Internal",
            "ServiceName": "shop",
            "SpanAttributes": {key: str(value) for key, value in attributes.items()},
            "Duration": str(4 * 10**9 // number**2),
            "StatusCode": "Unset",
        }

    rows = [row(1, "invoke_agent clerk", None, AGENT), row(2, "chat m", 1, CHAT | counts(120, 30))]
    assert total(saved(rows), "runs", *FIGURES) == [1, 1, 120, 30]


def test_a_strands_agents_running_total_is_not_counted_again(recorded):
    tel, spans = recorded()
    start = tel.tracer_provider.get_tracer("strands.telemetry.tracer").start_as_current_span
    with tel.workflow("ask twice"):
        for turn in (1, 2):
            so_far = AGENT | counts(120 * turn, 30 * turn)
            with start("agent", attributes=so_far), start("m", attributes=CHAT | counts(120, 30)):
                pass
    assert spans()[-1].attributes["runspan.usage.input_tokens"] == 240
    assert only_run(spans()).usage.input == 240
