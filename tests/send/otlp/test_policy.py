"""Whatever leaves through runspan obeys the policy, whoever made it."""

import json
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from runspan import Privacy, Telemetry, export

SAID, SECRET = "confi" + "dential", "Vq8t" + "Lm2Xr7wKp4Zd"
MESSAGES = json.dumps([{"role": "user", "parts": [{"type": "text", "content": SAID}]}])
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": MESSAGES}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.json"


def their_chat(provider, name):
    provider.get_tracer("another library").start_span(name, attributes=CHAT).end()


def with_content(path):
    lines = map(json.loads, path.read_text().splitlines())
    scopes = [s for line in lines for r in line["resourceSpans"] for s in r["scopeSpans"]]
    return [span["name"] for scope in scopes for span in scope["spans"] if SAID in str(span)]


def test_policy_lasts_as_long_as_the_telemetry_that_gave_it(path):
    provider = export.provider("file", path=path)
    their_chat(provider, "before")
    with Telemetry(provider, privacy=Privacy(content=True)):
        their_chat(provider, "during")
        with Telemetry(provider) as stricter:
            their_chat(provider, "beside a stricter one")
            stricter.chat("m", input=SAID).start().end()
        their_chat(provider, "again")
    their_chat(provider, "after")
    provider.shutdown()
    assert with_content(path) == ["during", "again"]


def test_provider_s_own_policy_holds_for_its_telemetry_and_outlasts_it(path):
    provider = export.provider("file", path=path, privacy=Privacy(content=True))
    with Telemetry(provider) as tel:
        tel.chat("m", input=SAID).start().end()
    their_chat(provider, "after")
    provider.shutdown()
    assert with_content(path) == ["chat m", "after"]


def test_what_other_code_writes_on_our_span_obeys_the_policy(path):
    provider = export.provider("file", path=path)
    with Telemetry(provider) as tel, tel.tool("t"):
        span = trace.get_current_span()
        span.set_attributes(
            {"input.value": SAID, "url.full": f"/a?token={SECRET}", "shop": "north"}
        )
        span.record_exception(ValueError(SAID))
        span.set_status(trace.StatusCode.ERROR, SAID)
    provider.shutdown()
    written = path.read_text()
    assert (SAID in written, SECRET in written, "north" in written) == (False, False, True)


def test_ordinary_span_and_its_resource_lose_only_their_secrets(path):
    command = {"process.command_args": ["serve", "--api-key", SECRET], "service.name": "shop"}
    provider = TracerProvider(resource=Resource(command))
    provider.add_span_processor(SimpleSpanProcessor(export.guard(export.JsonFileExporter(path))))
    attributes = {"url.query": f"sig={SECRET}", "stripe.api.key": SECRET, "url.path": "/orders"}
    tracer = provider.get_tracer("an HTTP client")
    with suppress(OSError), tracer.start_as_current_span("GET", attributes=attributes):
        raise OSError(f"403 for https://ann:{SECRET}@shop.example")
    written = path.read_text()
    assert SECRET not in written
    assert all(text in written for text in ("/orders", "OSError", "--api-key", "shop"))


@pytest.mark.parametrize("content", [False, True])
def test_log_records_obey_the_policy(path, content):
    provider = export.logger_provider("file", path=path, resource={"db.password": SECRET})
    theirs = provider.get_logger("another library")
    if "body" not in theirs.emit.__code__.co_varnames:
        pytest.skip("needs OpenTelemetry 1.38")
    with Telemetry(logger_provider=provider, privacy=Privacy(content=content)) as tel:
        theirs.emit(event_name="gen_ai.user.message", body={"content": SAID})
        theirs.emit(body=f"connecting with password={SECRET} to north")
        with tel.task("t"):
            tel.score("polite", 1, explanation="our own")
    provider.shutdown()
    written = path.read_text()
    assert (SAID in written, "our own" in written) == (content, content)
    assert (SECRET in written, "to north" in written) == (False, True)
