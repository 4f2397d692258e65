import hashlib
import json

import pytest
from support.receivers import Reply
from support.scripted import ANSWER, QUESTION, support_run

from runspan import Privacy, evaluators
from runspan.evaluators import Judgement
from runspan.export import JsonFileExporter

SESSION = hashlib.sha256(b"s-1").hexdigest()
FOLLOW_UP = "And order B-2?"


@pytest.fixture
def cap(traced):
    made = traced(profile="agentcore", privacy=Privacy(tool_content=True))
    support_run(made.telemetry)
    support_run(made.telemetry, session="another")
    support_run(made.telemetry, question=FOLLOW_UP)
    return made


@pytest.fixture
def spans(cap):
    return evaluators.collect(cap.spans, session="s-1")


def judged(cap):
    """Each score's name, with the span that it is under."""
    by_id = {span.context.span_id: span for span in cap.spans}
    return {
        score.attributes["gen_ai.evaluation.name"]: by_id[score.parent.span_id]
        for score in cap.named("runspan.evaluation")
    }


def test_spans_have_what_the_service_needs(spans):
    assert len(spans) == 18
    for span in spans:
        assert span.instrumentation_scope.name.startswith("opentelemetry.instrumentation.")
        assert span.attributes["session.id"] == span.attributes["gen_ai.conversation.id"] == SESSION
    agent = next(span.attributes for span in spans if span.name == "invoke_agent helper")
    assert (agent["gen_ai.task.input"], agent["gen_ai.task.output"]) == (QUESTION, ANSWER)
    assert evaluators.check(spans, "agentcore") == []


def test_local_function_judges_a_file_and_each_score_lands_on_its_span(cap, tel, tmp_path):
    JsonFileExporter(tmp_path / "spans").export(cap.spans)
    spans = evaluators.collect(tmp_path / "spans", session=SESSION)
    tool, first, last = cap.named("execute_tool lookup")[0], spans[8], spans[17]

    def judge(given):
        yield Judgement("tool", 1, span_id=f"{tool.context.span_id:016x}")
        yield Judgement("trace", label="ok", trace_id=f"{first.context.trace_id:032x}")
        yield Judgement("session", len(given))

    evaluators.evaluate(tel, spans, judge)
    assert {name: span.context.span_id for name, span in judged(cap).items()} == {
        "tool": tool.context.span_id,
        "trace": first.context.span_id,
        "session": last.context.span_id,
    }


def test_evaluate_api_gets_the_documents_and_its_results_become_scores(cap, tel, spans, http):
    pytest.importorskip("boto3")

    def service(request):
        first, second = json.loads(request.body)["evaluationTarget"]["spanIds"]
        results = [
            {"evaluatorName": "fit", "value": 1, "context": {"spanContext": {"spanId": second}}},
            {"errorCode": "Busy", "context": {"spanContext": {"spanId": first}}},
        ]
        return Reply(body=json.dumps({"evaluationResults": results}).encode())

    http.answer = service
    evaluator = evaluators.AgentCore("Builtin.Fit", level="tool", endpoint_url=http.url)
    evaluators.evaluate(tel, spans, evaluator)
    assert len(json.loads(http.seen[0].body)["evaluationInput"]["sessionSpans"]) == 18
    assert judged(cap) == {"fit": cap.named("execute_tool lookup")[2]}
    assert "Busy" in cap.reported()[0]
    with pytest.raises(ValueError, match="20000"):
        evaluator(spans * 1200)


def test_agentcores_mapper_reads_the_prompt_the_answer_and_the_tools(spans):
    sdk = pytest.importorskip("bedrock_agentcore.evaluation")
    from bedrock_agentcore.evaluation.custom_code_based_evaluators.third_party import span_mappers

    call = {"name": "lookup", "input_parameters": {"order": "A-1"}, "output": '{"state":"sent"}'}
    for convert in (sdk.convert_strands_to_adot, evaluators.documents):
        for given, prompt in ((spans[:9], QUESTION), (spans, FOLLOW_UP)):
            result = span_mappers.map_spans(convert(given))
            assert (result.input, result.actual_output) == (prompt, ANSWER)
            assert result.tools_called[-1] == call


def test_strands_evaluator_scores_the_session_offline(cap, tel, spans):
    mappers = pytest.importorskip("strands_evals.mappers")
    from strands_evals.evaluators import ToolCalled
    from strands_evals.types import EvaluationData

    def judge(given):
        documents = mappers.readable_spans_to_dicts(given)
        session = mappers.detect_otel_mapper(documents).map_to_session(documents, SESSION)
        for trace, prompt in zip(session.traces, (QUESTION, FOLLOW_UP), strict=True):
            (agent,) = [span for span in trace.spans if hasattr(span, "user_prompt")]
            (tool,) = [span for span in trace.spans if hasattr(span, "tool_call")]
            assert (agent.user_prompt, agent.agent_response) == (prompt, ANSWER)
            assert tool.tool_call.arguments == {"order": "A-1"}
            assert json.loads(tool.tool_result.content) == {"state": "sent"}
        case = EvaluationData(input=prompt, actual_trajectory=session)
        (result,) = ToolCalled("lookup").evaluate(case)
        return Judgement("used lookup", result.score, span_id=agent.span_info.span_id)

    assert evaluators.evaluate(tel, spans, judge)[0].value == 1
    assert judged(cap) == {"used lookup": cap.named("invoke_agent helper")[2]}
