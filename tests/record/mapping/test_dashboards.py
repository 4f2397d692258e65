"""The manual's queries on a real Prometheus, and the metrics that they read."""

import json
import re

import pytest
import requests
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from support.needs import ROOT, program
from support.receivers import eventually, free_port
from support.servers import running

import runspan
from runspan import Usage

COST = "runspan.usage.cost"


@pytest.fixture
def measured(recorded):
    """`tel, points = measured(...)`. `points(name)` gives that metric's data points."""
    reader = InMemoryMetricReader()

    def points(name):
        (resource,) = reader.get_metrics_data().resource_metrics
        found = [m for scope in resource.scope_metrics for m in scope.metrics if m.name == name]
        return [point for metric in found for point in metric.data.data_points]

    return lambda **options: (
        recorded(meter_provider=MeterProvider([reader]), **options)[0],
        points,
    )


def test_cost_can_be_summed_by_tenant_and_by_the_labels_that_were_named(measured):
    tel, points = measured(metric_labels=["tenant", "plan"])
    for tenant, cost in (("acme", 0.5), ("acme", 0.25), ("bolt", 2.0)):
        labels = {"plan": "free", "order": "A-1"}
        with tel.workflow("w", tenant=tenant, labels=labels), tel.dispatch("a"):
            tel.chat("m").start().end(usage=Usage(input=9, cost=cost))
    found = points(COST)
    assert {p.attributes["runspan.tenant.id"]: p.value for p in found} == {"acme": 0.75, "bolt": 2}
    assert all(p.attributes["plan"] == "free" and "order" not in p.attributes for p in found)


def test_scores_are_a_metric_even_for_runs_that_were_not_sampled(measured):
    tel, points = measured(sample_rate=0.0)
    for value in (1.0, 0.0, 0.5):
        with tel.dispatch("a") as agent:
            pass
        tel.score("helpful", value, threshold=0.5, target=str(agent.ref))
    (point,) = points("runspan.score")
    assert (point.attributes["gen_ai.evaluation.name"], point.count, point.sum) == (
        "helpful",
        3,
        1.5,
    )
    verdicts = points("runspan.score.verdicts")
    assert {p.attributes["runspan.eval.passed"]: p.value for p in verdicts} == {True: 2, False: 1}


def test_a_tool_that_never_ran_does_not_look_like_one_that_worked(measured):
    tel, points = measured()
    for outcome in ("paused", "rejected", "done"):
        tel.tool("refund").start().end(outcome=outcome)
    worked = [
        point.count
        for point in points("gen_ai.execute_tool.duration")
        if point.attributes.get("runspan.outcome", "done") == "done"
    ]
    assert sum(worked) == 1


def test_values_past_the_cap_fold_into_one_and_lose_no_cost(measured):
    faults = []
    tel, points = measured(metric_labels=["tenant"], on_error=faults.append)
    for tenant in range(520):
        tel.chat("m", tenant=str(tenant)).start().end(usage=Usage(input=1, cost=1.0))
    costs = {point.attributes["runspan.tenant.id"]: point.value for point in points(COST)}
    assert (len(costs), costs["_OTHER"], len(faults)) == (501, 20, 1)


@pytest.mark.parametrize("wrong", ["tenant", [""], [3], ["gen_ai.request.model"], None])
def test_wrong_labels_raise_at_set_up(wrong):
    with pytest.raises((TypeError, ValueError), match="metric_labels"):
        runspan.Telemetry(metric_labels=wrong)


def a_day(tel, times):
    for _ in range(times):
        for tenant, cost, vote, outcome in DAY:
            with tel.dispatch("helper", tenant=tenant) as agent:
                tel.chat("m").start().end(usage=Usage(input=9, cost=cost), time_to_first_chunk=0.5)
                tel.tool("refund").start().end(outcome=outcome)
                tel.tool("lookup").start().end()
            tel.score("helpful", vote, threshold=0.5, target=str(agent.ref))


DAY = [
    ("acme", 0.5, 1, "done"),
    ("acme", 0.25, 1, "failed"),
    ("bolt", 2, -1, "rejected"),
    ("bolt", 1, 0, "paused"),
]


def test_the_manuals_queries_give_the_figures_of_a_scripted_day(recorded, tmp_path):
    reader = pytest.importorskip("opentelemetry.exporter.prometheus").PrometheusMetricReader()
    command = [program("prometheus"), f"--web.listen-address=127.0.0.1:{(port := free_port())}"]
    exporter, _ = pytest.importorskip("prometheus_client").start_http_server(0, "127.0.0.1")
    job = {
        "job_name": "shop",
        "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}],
    }
    config = {"global": {"scrape_interval": "100ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    meters = MeterProvider([reader])
    tel, _ = recorded(meter_provider=meters, metric_labels=["tenant"])

    def ask(query):
        reply = requests.get(f"http://127.0.0.1:{port}/api/v1/query", {"query": query}, timeout=30)
        found = reply.json()["data"]["result"] if reply.ok else ()
        return {"".join(each["metric"].values()): float(each["value"][1]) for each in found}

    def scraped(cost):
        samples = f"count_over_time((sum(runspan_usage_cost_total) == {cost})[1m:100ms]) > 20"
        eventually(lambda: ask(samples), seconds=60)

    with running(command, port, cwd=tmp_path):
        a_day(tel, 1)  # Prometheus counts from the first value that it sees of a series.
        scraped(3.75)
        a_day(tel, 10)
        scraped(41.25)
        queries = re.findall(
            r"```promql\n(.*?)```", (ROOT / "docs/dashboards.md").read_text(), re.S
        )
        cost, failures, first_chunk, mean, passed = map(ask, queries)
    exporter.shutdown()
    meters.shutdown()
    assert cost == pytest.approx({"acme": 7.5, "bolt": 30}, rel=0.05)
    assert failures == pytest.approx({"refund": 0.25})
    assert 0.32 < first_chunk["m"] <= 0.64  # the bucket of 0.5
    assert (mean, passed) == (pytest.approx({"helpful": 0.25}), pytest.approx({"helpful": 0.5}))
