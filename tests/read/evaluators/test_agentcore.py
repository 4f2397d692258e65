"""AgentCore's evaluators, on a stand-in that keeps their documented limits."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.cli import runspan
from support.needs import FIXTURES

from runspan import evaluators


def agentcore(level, results):
    """The evaluator's level from the control plane, and `results(input, target)` from Evaluate."""

    def answer(request):
        named = {"evaluatorId": "judge-0123456789", "evaluatorName": "judge", "evaluatorArn": "arn"}
        if request.path.startswith("/evaluators/"):
            reply = {**named, "level": level}
        else:
            given = json.loads(request.body)
            found = results(
                given["evaluationInput"]["sessionSpans"], given.get("evaluationTarget", {})
            )
            reply = {"evaluationResults": [named | result for result in found[-10:]]}
        return 200, "application/json", json.dumps(reply).encode()

    return answer


def judge(service, **options):
    return evaluators.AgentCore(
        "judge-0123456789", region="us-east-1", endpoint_url=service.url, **options
    )


def session_of(recorded, turns):
    tel, spans = recorded(profile="agentcore")
    for turn in range(turns):
        tel.dispatch("helper", session="s1", input=f"Question {turn}").start().end(output="Answer")
    return tel, evaluators.collect(spans())


def test_agentcore_judges_all_15_turns_when_no_level_is_given(aws, recorded):
    def per_trace(spans, target):
        ids = target.get("traceIds") or [span["traceId"] for span in spans]
        return [
            {"value": 1.0, "context": {"spanContext": {"sessionId": "s1", "traceId": i}}}
            for i in ids
        ]

    tel, spans = session_of(recorded, turns=15)
    judgements = evaluators.evaluate(tel, spans, judge(aws(agentcore("TRACE", per_trace))))
    assert len({judgement.trace_id for judgement in judgements}) == 15


def test_agentcore_dimensions_are_scores_with_names_of_their_own(aws, recorded):
    def dimensions(spans, target):
        about = {"context": {"spanContext": {"sessionId": "s1"}}}
        scores = {"tone": 0.9, "accuracy": 0.2}
        return [about | {"evaluationDimensionName": name, "value": v} for name, v in scores.items()]

    tel, spans = session_of(recorded, turns=1)
    judgements = evaluators.evaluate(
        tel, spans, judge(aws(agentcore("SESSION", dimensions)), level="session")
    )
    assert {j.name: j.value for j in judgements} == {"judge.tone": 0.9, "judge.accuracy": 0.2}


def test_agentcore_documents_keep_a_conversation_that_is_in_span_events():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    opening = {"gen_ai.operation.name": "invoke_agent", "session.id": "s1"}
    span = provider.get_tracer("strands.telemetry.tracer").start_span(
        "invoke_agent helper", attributes=opening
    )
    span.add_event("gen_ai.user.message", {"content": '[{"text": "Where is A-1?"}]'})
    span.add_event("gen_ai.choice", {"message": "On its way.", "finish_reason": "end_turn"})
    span.end()
    sent = json.dumps(evaluators.documents(exporter.get_finished_spans()))
    assert ("Where is A-1?" in sent, "On its way." in sent) == (True, True)


def test_retries_of_the_users_own_aws_client_are_not_multiplied(aws, recorded):
    import boto3
    from botocore.config import Config

    service = aws(
        lambda request: (500, "application/json", b'{"__type": "InternalServerException"}')
    )
    config = Config(retries={"mode": "standard", "total_max_attempts": 2})
    client = boto3.Session().client(
        "bedrock-agentcore", "us-east-1", endpoint_url=service.url, config=config
    )
    _, spans = session_of(recorded, turns=1)
    with pytest.raises(Exception, match="InternalServer"):
        evaluators.AgentCore("judge-0123456789", level="session", client=client)(spans)
    assert 2 <= len(service.requests) <= 3


@pytest.mark.parametrize("flags", [[], ["--content"]])
def test_as_a_judge_it_gets_a_sessions_words_only_on_request(aws, tmp_path, monkeypatch, flags):
    def per_trace(spans, target):
        return [{"value": 0.5, "context": {"spanContext": {"traceId": target["traceIds"][0]}}}]

    service = aws(agentcore("TRACE", per_trace))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    session, out = tmp_path / "session.jsonl", tmp_path / "scores.json"
    recorded = (FIXTURES / "agents" / "claude-transcript.jsonl").read_text()
    session.write_text(recorded.replace('"content":"', '"content":"canary ', 1))
    judged = "--with", "agentcore:judge-0123456789", "--otlp-json", out
    for _ in range(2):
        done = runspan("evaluate", session, *judged, *flags)
        assert done.exit_code == 0, done.stderr
    (sent,) = [request.body for request in service.requests if request.body]
    assert (b"canary" in sent) == bool(flags)
    (run,) = evaluators.runs([session, out])
    assert [(score.name, score.value) for score in run.scores] == [("judge", 0.5)]
