import json

import pytest
from support.receivers import Reply
from support.scripted import QUESTION, support_run

from runspan import Privacy, config
from runspan import events as e
from runspan.sinks import AgentCoreSink, CloudWatchSink, XRaySink

boto3 = pytest.importorskip("boto3")
moto = pytest.importorskip("moto")


@pytest.fixture
def logs():
    with moto.mock_aws():
        client = boto3.client("logs")
        client.create_log_group(logGroupName="g")
        yield client


def logged(logs):
    return [json.loads(e["message"]) for e in logs.filter_log_events(logGroupName="g")["events"]]


@pytest.mark.parametrize("sink", [CloudWatchSink, AgentCoreSink])
def test_stream_is_created_and_created_again_after_it_is_deleted(logs, tel, sink):
    tel.attach(sink("g"))
    for _ in range(2):
        support_run(tel)
        assert tel.flush()
        events = logged(logs)
        assert len(events) == 18
        assert events[-1]["event"]["payload"]["total"] == {"input": 300, "output": 30, "cost": 0.03}
        (stream,) = logs.describe_log_streams(logGroupName="g")["logStreams"]
        logs.delete_log_stream(logGroupName="g", logStreamName=stream["logStreamName"])


def test_missing_group_is_named_and_never_created(logs, cap, tel):
    tel.attach(CloudWatchSink("absent"))
    support_run(tel)
    assert tel.flush().dropped == 18
    assert "'absent' must exist and allow logs:CreateLogStream" in cap.reported()[0]
    assert len(logs.describe_log_groups()["logGroups"]) == 1


def test_sink_is_usable_from_a_config_file(logs, tmp_path):
    entry = {"uses": "cloudwatch", "options": {"log_group": "g"}}
    (tmp_path / "c.yaml").write_text(json.dumps({"observability": {"observers": [entry]}}))
    with config.load(tmp_path / "c.yaml") as tel:
        support_run(tel)
    assert len(logged(logs)) == 18


def test_xray_gets_a_segment_tree_with_no_content(logs, tel):
    client, sent = boto3.client("xray"), []
    client.meta.events.register(
        "provide-client-params.xray.PutTraceSegments",
        lambda params, **rest: sent.extend(map(json.loads, params["TraceSegmentDocuments"])),
    )
    tel.attach(XRaySink("shop", client=client))
    trace_id = support_run(tel).ref.trace_id
    assert tel.flush()
    *children, root = sent
    assert root["trace_id"] == f"1-{trace_id[:8]}-{trace_id[8:]}"
    assert (root["name"], root["annotations"]["tenant"]) == ("shop", "acme")
    assert root["annotations"]["cumulative_cost"] == 0.03
    assert {child["type"] for child in children} == {"subsegment"}
    assert {child["parent_id"] for child in children} < {document["id"] for document in sent}
    assert QUESTION not in json.dumps(sent)
    (trace,) = client.batch_get_traces(TraceIds=[root["trace_id"]])["Traces"]
    assert len(trace["Segments"]) == 9


def bodies(http):
    return [json.loads(request.body) for request in http.seen]


def test_requests_keep_to_the_limits_that_moto_lacks(traced, http):
    tel = traced(privacy=Privacy(tool_content=True, max_content_chars=2**21)).telemetry
    tel.attach(CloudWatchSink("g", endpoint_url=http.url))
    for size in (400_000, 400_000, 400_000, 1_500_000):
        tel.tool("t").start().end(output="x" * size)
    tel.emit(e.Started("old", e.Task("t"), time_ns=10**18))
    tel.emit(e.Ended("old"))
    assert tel.flush().dropped == 0
    requests = [body["logEvents"] for body in bodies(http)]
    for events in requests:
        times = [event["timestamp"] for event in events]
        assert times == sorted(times)
        assert times[-1] - times[0] < 24 * 3600 * 1000
        assert sum(len(event["message"].encode()) + 26 for event in events) <= 1_048_576
    assert sum(map(len, requests)) == 10
    assert '"omitted_chars":1500000' in "".join(e["message"] for r in requests for e in r)


def test_events_outlast_a_throttle_that_outlasts_the_clients_own_tries(cap, tel, http):
    http.replies.extend([Reply(400, b'{"__type": "ThrottlingException"}')] * 3)
    tel.attach(CloudWatchSink("g", endpoint_url=http.url), kinds=["ended"])
    tel.task("t").start().end()
    assert (tel.flush(60).sinks["cloudwatch"].delivered, len(http.seen), cap.reported()) == (
        1,
        4,
        [],
    )


def test_rejected_events_count_as_dropped(cap, tel, http):
    http.replies.append(Reply(200, b'{"rejectedLogEventsInfo": {"tooOldLogEventEndIndex": 1}}'))
    tel.attach(CloudWatchSink("g", endpoint_url=http.url))
    tel.task("t").start().end()
    assert tel.flush().dropped == len(cap.reported()) == 1


def test_xray_marks_failures_sends_50_at_most_and_counts_the_unprocessed(cap, tel, http):
    def refuse_faults(request):
        documents = map(json.loads, json.loads(request.body)["TraceSegmentDocuments"])
        refused = [{"Id": document["id"]} for document in documents if document.get("fault")]
        return Reply(200, json.dumps({"UnprocessedTraceSegments": refused}).encode())

    http.answer = refuse_faults
    tel.attach(XRaySink("shop", endpoint_url=http.url))
    with tel.task("t") as task:
        for _ in range(200):
            tel.tool("t").start().end(error=True)
        task.record(error=True)
    assert tel.flush().dropped == len(cap.reported()) == 1
    batches = [body["TraceSegmentDocuments"] for body in bodies(http)]
    assert max(map(len, batches)) <= 50
    assert json.loads(batches[0][0])["error"] is True


@pytest.mark.parametrize(
    ("unset", "group", "named"),
    [
        ("AWS_DEFAULT_REGION", "g", "region"),
        ("AWS_ACCESS_KEY_ID", "g", "credentials"),
        ("", "", "log_group"),
    ],
)
def test_what_is_missing_fails_at_set_up(monkeypatch, unset, group, named):
    monkeypatch.delenv(unset, raising=False)
    with pytest.raises(ValueError, match=named):
        CloudWatchSink(group)
