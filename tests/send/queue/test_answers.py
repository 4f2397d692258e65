"""What proxies and other servers answer, beside what OTLP describes."""

import pytest
from support.services import ACCEPTED, as_json, spans_at

import runspan

LIMIT = 100_000
SPANS = 60


@pytest.fixture
def send(serve, monkeypatch):
    """`send(answer)` sends 300 kB of spans, and gives those taken, the stats and the faults."""
    for signal in ("METRICS", "LOGS"):
        monkeypatch.setenv(f"OTEL_{signal}_EXPORTER", "none")

    def run(answer):
        service, faults = serve(answer), []
        privacy = runspan.Privacy(tool_content=True)
        tel = runspan.connect("otlp", endpoint=service.url, privacy=privacy, on_error=faults.append)
        for number in range(SPANS):
            tel.tool(f"t{number}").start().end(output="word " * 1000)
        stats = tel.close()
        return len(spans_at(service)), stats, str(faults)

    return run


def hang_up():
    raise ConnectionResetError


@pytest.mark.parametrize(
    "refuse",
    [
        lambda: (413, "text/plain", b""),
        lambda: (400, "text/plain", b"http: request body too large"),
        hang_up,
    ],
    ids=["413", "400", "no answer"],
)
def test_request_over_a_limit_is_split_however_that_is_said(send, refuse):
    taken, stats, _ = send(lambda request: refuse() if len(request.body) > LIMIT else ACCEPTED)
    assert (taken, stats.ok) == (SPANS, True)


def test_login_page_is_no_delivery(send):
    _, stats, faults = send(lambda request: (200, "text/html", b"<!doctype html><form>"))
    assert (stats.ok, stats.dropped) == (False, SPANS)
    assert "web page" in faults


def test_rejection_in_json_is_counted(send):
    answers = iter([{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}])
    _, stats, faults = send(lambda request: as_json(next(answers, {"queued": True})))
    assert (stats.ok, stats.dropped) == (False, 1)
    assert "too old" in faults


@pytest.mark.parametrize("wait", ["nan", "inf", "-5", "soon"])
def test_retry_after_that_is_no_time_loses_nothing(send, wait):
    answers = iter([as_json({}, 429, **{"retry-after": wait})])
    taken, stats, _ = send(lambda request: next(answers, ACCEPTED))
    assert (taken, stats.ok) == (SPANS, True)
