"""Spans in the shapes and the words of other tracers."""

import base64
import gzip
import json

import pytest
from support.cli import runspan
from support.files import (
    AGENT,
    ANSWER,
    CHAT,
    ONE_RUN,
    QUESTION,
    SPANS,
    STEPS,
    TOKENS,
    TOOL,
    TRACE,
    conversation,
    gemini,
    group,
    hex_id,
    iso,
    ns,
    printed,
    request,
    span,
    total,
)

from runspan import evaluators


def test_a_gzipped_file_is_read(tmp_path):
    path = tmp_path / "traces.jsonl.gz"
    path.write_bytes(gzip.compress(json.dumps(request(*SPANS)).encode() + b"\n"))
    assert total(path) == ONE_RUN


def test_a_list_whose_first_object_opens_on_the_line_of_its_bracket(tmp_path):
    """Exporters that append indented objects to a list write `[{` and then a line break."""
    path = tmp_path / "traces.json"
    path.write_text("[" + ",".join(json.dumps(request(s), indent=4) for s in SPANS) + "]")
    assert total(path) == ONE_RUN


@pytest.mark.parametrize(
    "records",
    [
        pytest.param([group(each) for each in SPANS], id="groups"),
        pytest.param(SPANS, id="spans"),
        pytest.param([{"timestamp": iso(0), "data": request(*SPANS)}], id="wrapped request"),
    ],
)
def test_otlp_json_is_read_without_its_usual_top(saved, records):
    assert total(saved(*records)) == ONE_RUN


def test_what_the_sdks_console_exporter_prints_is_read(saved):
    records = [
        {
            "name": name,
            "context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{hex_id(n)}", "trace_state": "[]"},
            "kind": "SpanKind.INTERNAL",
            "parent_id": parent and f"0x{hex_id(parent)}",
            "start_time": iso(n),
            "end_time": iso(n + 1),
            "status": {"status_code": "ERROR" if failed else "UNSET"},
            "attributes": attributes,
            "events": [],
            "links": [],
            "resource": {"attributes": {"service.name": "shop"}, "schema_url": ""},
        }
        for n, parent, name, attributes, failed in STEPS
    ]
    assert total(saved(*records, indent=4)) == ONE_RUN


def test_the_span_documents_of_cloudwatch_and_agentcore_are_read(saved):
    documents = [
        {
            "resource": {"attributes": {"service.name": "shop.DEFAULT"}},
            "scope": {"name": "strands.telemetry.tracer", "version": ""},
            "traceId": TRACE,
            "spanId": hex_id(n),
            **({"parentSpanId": hex_id(parent)} if parent else {}),
            "flags": 256,
            "name": name,
            "kind": "INTERNAL",
            "startTimeUnixNano": ns(n),
            "endTimeUnixNano": ns(n + 1),
            "durationNano": 10**9,
            "attributes": attributes,
            "status": {"code": "ERROR" if failed else "UNSET"},
        }
        for n, parent, name, attributes, failed in STEPS
    ]
    assert total(saved(documents, indent=2)) == ONE_RUN


def test_the_spans_that_phoenix_gives_are_read(saved):
    counts = {"llm.token_count.prompt": 120, "llm.token_count.completion": 30}
    kinds = [("AGENT", {}), ("LLM", {"llm.model_name": "gpt-4o", **counts})]
    kinds += [("TOOL", {"tool.name": "lookup"})]
    spans = [
        {
            "id": f"U3Bhbjo{n}",
            "name": name,
            "context": {"trace_id": TRACE, "span_id": hex_id(n)},
            "span_kind": kind,
            "parent_id": parent and hex_id(parent),
            "start_time": iso(n),
            "end_time": iso(n + 1),
            "status_code": "ERROR" if failed else "OK",
            "status_message": "",
            "attributes": attributes,
            "events": [],
        }
        for (n, parent, name, _, failed), (kind, attributes) in zip(STEPS, kinds, strict=False)
    ]
    assert total(saved(spans, indent=2)) == ONE_RUN


def test_a_download_from_langfuse_is_read(saved):
    usage = {"model": "gpt-4o", "usageDetails": {"input": 120, "output": 30, "total": 150}}
    observations = [
        {
            "id": hex_id(n),
            "traceId": TRACE,
            "parentObservationId": parent and hex_id(parent),
            "type": kind,
            "name": name,
            "startTime": iso(n),
            "endTime": iso(n + 1),
            "level": "ERROR" if failed else "DEFAULT",
            **(usage if kind == "GENERATION" else {"model": None, "usageDetails": {}}),
        }
        for (n, parent, name, _, failed), kind in zip(
            STEPS, ("AGENT", "GENERATION", "TOOL"), strict=False
        )
    ]
    trace = {"id": TRACE, "name": "courier", "timestamp": iso(1)}
    assert total(saved({"trace": trace, "observations": observations}, indent=2)) == ONE_RUN


MLFLOW = [  # every value is JSON text
    {"mlflow.spanType": '"AGENT"'},
    {
        "mlflow.spanType": '"CHAT_MODEL"',
        "mlflow.llm.model": '"gpt-4o"',
        "mlflow.chat.tokenUsage": '{"input_tokens": 120, "output_tokens": 30, "total_tokens": 150}',
    },
    {"mlflow.spanType": '"TOOL"'},
]


def test_a_trace_saved_from_mlflow_is_read(saved):
    def encoded(digits):
        return base64.b64encode(bytes.fromhex(digits)).decode()

    spans = [
        {
            "trace_id": encoded(TRACE),
            "span_id": encoded(hex_id(n)),
            "parent_span_id": parent and encoded(hex_id(parent)),
            "name": name,
            "start_time_unix_nano": ns(n),
            "end_time_unix_nano": ns(n + 1),
            "events": [],
            "status": {"code": "STATUS_CODE_ERROR" if failed else "STATUS_CODE_OK", "message": ""},
            "attributes": attributes,
        }
        for (n, parent, name, _, failed), attributes in zip(STEPS, MLFLOW, strict=False)
    ]
    info = {"trace_id": f"tr-{TRACE}", "request_time": iso(1), "state": "OK"}
    assert total(saved({"info": info, "data": {"spans": spans}}, indent=2)) == ONE_RUN


def test_a_comma_too_many_is_not_called_a_cut(tmp_path):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(request(*SPANS), indent=2).removesuffix("\n}") + ",\n}\n")
    assert "cut off" not in runspan("show", path).stderr


def vercel():
    def said(role, text):
        return json.dumps([{"role": role, "content": [{"type": "text", "text": text}]}])

    model = {"ai.model.provider": "openai.chat", "ai.model.id": "gpt-4o"}
    reply = {"ai.response.text": ANSWER, "ai.usage.promptTokens": 120}
    reply["ai.usage.completionTokens"] = 30
    outer = {"ai.operationId": "ai.generateText", "ai.prompt": json.dumps({"prompt": QUESTION})}
    call = {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.prompt.messages": said("user", QUESTION),
        "gen_ai.system": "openai.chat",
        "gen_ai.request.model": "gpt-4o",
    }
    tool = {
        "ai.operationId": "ai.toolCall",
        "ai.toolCall.name": "lookup",
        "ai.toolCall.id": "call_1",
        "ai.toolCall.args": '{"street": "Larch Row"}',
        "ai.toolCall.result": '"behind the blue gate"',
    }
    return request(
        span(1, None, "ai.generateText", outer | model | reply),
        span(2, 1, "ai.generateText.doGenerate", call | model | reply | TOKENS),
        span(3, 1, "ai.toolCall", tool, failed=True),
    )


def test_the_calls_of_vercels_ai_sdk_are_counted(saved):
    assert total(saved(vercel())) == ONE_RUN


def test_the_tokens_of_mlflows_spans_are_counted(saved):
    spans = [span(*step[:3], words, step[4]) for step, words in zip(STEPS, MLFLOW, strict=False)]
    assert total(saved(request(*spans))) == ONE_RUN


def test_the_model_calls_in_claude_codes_own_spans_are_counted(saved):
    """Its input leaves the cache out, as Anthropic's API does."""
    call = {
        "span.type": "llm_request",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-haiku-4-5",
        "input_tokens": 4,
        "cache_read_tokens": 100,
        "cache_creation_tokens": 16,
        "output_tokens": 30,
    }
    spans = [
        span(1, None, "claude_code.interaction", {"span.type": "interaction", **AGENT}),
        span(2, 1, "claude_code.llm_request", call),
        span(3, 1, "claude_code.tool", {"span.type": "tool", **TOOL}, failed=True),
    ]
    assert total(saved(request(*spans))) == ONE_RUN


def test_input_that_is_smaller_than_its_cache_has_the_cache_added(saved):
    """Some writers copy Anthropic's counts as they are, whose input leaves the cache out."""
    counts = {
        "gen_ai.usage.input_tokens": 4,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.cache_creation.input_tokens": 16,
    }
    call = span(2, 1, "chat", CHAT | {"gen_ai.request.model": "claude-sonnet-4-5"} | counts)
    assert total(saved(request(SPANS[0], call, SPANS[2]))) == ONE_RUN


def test_the_tools_that_a_delegating_tool_runs_are_counted(saved):
    """CrewAI's delegation is a tool, and the co-worker's tools are directly beneath it."""

    def tool(number, parent, name, failed=False):
        words = {"openinference.span.kind": "TOOL", "tool.name": name}
        return span(number, parent, f"{name}._use", words, failed)

    spans = [
        span(1, None, "Manager._execute_core", {"openinference.span.kind": "AGENT"}),
        tool(2, 1, "Delegate work to coworker"),
        tool(3, 2, "search"),
        tool(4, 2, "calculator", failed=True),
    ]
    found = total(saved(request(*spans)), "tool_calls", "failed_tool_calls")
    assert found == {"tool_calls": 3, "failed_tool_calls": 1}


def chat(words=None, events=()):
    return request(SPANS[0], span(2, 1, "chat gpt-4o", CHAT | (words or {}), events=events))


TALKS = {
    "strands": chat(
        events=[
            ("gen_ai.user.message", {"content": json.dumps([{"text": QUESTION}])}),
            ("gen_ai.choice", {"message": json.dumps([{"text": ANSWER}])}),
        ]
    ),
    "openinference": chat(
        {
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": QUESTION,
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": ANSWER,
        }
    ),
    "openllmetry": chat(
        {
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": QUESTION,
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.content": ANSWER,
        }
    ),
    "adk": chat(
        {
            "gcp.vertex.agent.llm_request": json.dumps({"contents": [gemini("user", QUESTION)]}),
            "gcp.vertex.agent.llm_response": json.dumps({"content": gemini("model", ANSWER)}),
        }
    ),
    "vercel": vercel(),
}


@pytest.mark.parametrize("writer", TALKS)
def test_the_conversation_shows_what_another_library_recorded(saved, writer):
    said = conversation(saved(TALKS[writer]))
    assert QUESTION in said
    assert ANSWER in said


ANY_AGENT = {"gen_ai.tool.args": '{"street": "Larch Row"}', "gen_ai.output": "behind the blue gate"}


@pytest.mark.parametrize(
    "record",
    [
        pytest.param(vercel(), id="vercel"),
        pytest.param(request(span(3, None, "execute_tool", TOOL | ANY_AGENT)), id="any-agent"),
        pytest.param(
            request(span(3, None, "lookup", {}, events=[("data", {"input": "Larch Row"})])),
            id="unknown",
        ),
    ],
)
def test_import_withholds_a_tools_values_unless_asked(saved, tmp_path, record):
    printed("import", saved(record), "--otlp-json", tmp_path / "out.json")
    sent = (tmp_path / "out.json").read_text()
    assert "lookup" in sent
    assert [text for text in ("Larch Row", "blue gate") if text in sent] == []


def test_a_gzip_file_that_unpacks_without_end_is_refused_by_name(tmp_path):
    path = tmp_path / "bomb.json.gz"
    path.write_bytes(gzip.compress(b"\n" * 2**24) * 64)
    done = runspan("report", path)
    assert done.exit_code == 1
    assert "bomb.json.gz" in done.stderr and "unpack" in done.stderr


def test_a_broken_file_gets_its_name_the_line_and_the_cause(tmp_path):
    lines = json.dumps(request(*SPANS), indent=2).splitlines()
    lines[20] += " oops"
    (path := tmp_path / "edited.json").write_text("\n".join(lines))
    said = runspan("show", path).stderr
    assert "edited.json" in said and "line 21" in said


@pytest.mark.parametrize("writer", TALKS)
def test_a_run_has_the_question_and_the_answer_that_another_library_recorded(saved, writer):
    (run,) = evaluators.runs(saved(TALKS[writer]))
    assert (run.question, run.answer) == (QUESTION, ANSWER)


def test_a_flat_list_with_ids_that_someone_made_up(saved):
    spans = [
        {
            "trace_id": "trace-1",
            "span_id": f"step-{number}",
            "parent_span_id": parent and f"step-{parent}",
            "name": name,
            "start_time": ns(number),
            "end_time": ns(number + 1),
            "attributes": attributes,
            "status": {"code": "ERROR" if failed else "OK"},
        }
        for number, parent, name, attributes, failed in STEPS
    ]
    assert total(saved(spans)) == ONE_RUN


def dumped(side, role, text):
    state = {f"{side}s": {"messages": [{"role": role, "content": text}]}, "kwargs": {}}
    return {side: {"messages": [{"role": role, "content": json.dumps(state)}]}}


@pytest.mark.parametrize(
    "bodies",
    [
        {"a.library": dumped("input", "user", QUESTION) | dumped("output", "assistant", ANSWER)},
        {
            "gen_ai.user.message": {"content": [{"text": QUESTION}]},
            "gen_ai.choice": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}},
        },
    ],
    ids=["a graph's state", "events"],
)
def test_cloudwatchs_log_documents_give_their_span_its_messages(saved, bodies):
    ids = {"traceId": TRACE, "spanId": hex_id(2), "timeUnixNano": ns(2)}
    logs = [ids | {"attributes": {"event.name": n}, "body": body} for n, body in bodies.items()]
    (run,) = evaluators.runs(path := saved([*SPANS, *logs]))
    assert (run.question, run.answer) == (QUESTION, ANSWER)
    assert f"log documents left out: {len(logs)}" in runspan("import", path).stderr
