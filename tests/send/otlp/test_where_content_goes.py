"""Content reaches the destination that asked for it, and each exporter's own policy holds."""

import gc
import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.cli import runspan as command
from support.traced import EVERYTHING

from runspan import Privacy, Profile, Telemetry, Usage, connect, events, export

SAID, FOUND, WHY = "confi" + "dential", "Marlow" + "Quist", "over" + "drawn"
COPYING = Profile(extra_attributes=lambda a: {"q": a.get("gen_ai.input.messages"), "team": "red"})
PROFILES = ["default", "structured", "agentcore", "phoenix", "mlflow", "langfuse", COPYING]


def exporter_on(provider, policy=None, processor=SimpleSpanProcessor):
    exporter = InMemorySpanExporter()
    guarded = exporter if policy is None else export.guard(exporter, privacy=policy)
    provider.add_span_processor(processor(guarded))
    return lambda: "".join(span.to_json() for span in exporter.get_finished_spans())


def converse(tel):
    web = tel.tracer_provider.get_tracer("web")
    with web.start_as_current_span("POST /ask"), tel.dispatch("a", input=SAID, session="s") as run:
        tel.tool("lookup", call_id="c1").start().end(output=FOUND)
        history = [{"role": "tool", "tool_call_id": "c1", "content": FOUND}]
        tel.chat("m", input=history).start().end(output=SAID, usage=Usage(input=4711))
        tel.note(events.Text(text=SAID))
        tel.score("fine", 1, explanation=SAID)
        with suppress(ValueError), tel.task("check"):
            raise ValueError(WHY)
        run.record(output=SAID)
    tel.score("late", 1, explanation=SAID, target=run.ref)


def seen(text):
    return SAID in text, FOUND in text, WHY in text


@pytest.mark.parametrize("profile", PROFILES)
def test_only_the_destination_and_guards_that_ask_get_content(tmp_path, profile):
    provider, path = TracerProvider(), tmp_path / "spans.json"
    plain = exporter_on(provider)
    batched = exporter_on(provider, EVERYTHING, BatchSpanProcessor)
    words_only = exporter_on(provider, Privacy(content=True))
    options = {"tracer_provider": provider, "privacy": EVERYTHING, "profile": profile}
    with connect("file", path=path, **options) as tel:
        added_later = exporter_on(provider)
        converse(tel)
        gc.collect()
    assert seen(path.read_text()) == seen(batched()) == (True, True, True)
    assert seen(plain()) == seen(added_later()) == (False, False, False)
    assert seen(words_only()) == (True, False, False)
    assert all(kept in plain() for kept in ("4711", "ValueError", "runspan.text", "fine"))
    assert ('"team": "red"' in plain()) == (profile is COPYING)


def test_destination_gets_what_a_provider_of_its_own_would(tmp_path):
    def written(**options):
        path = tmp_path / f"{len(options)}.json"
        with connect("file", path=path, privacy=EVERYTHING, profile="phoenix", **options) as tel:
            converse(tel)
        lines = map(json.loads, path.read_text().splitlines())
        scopes = (s for line in lines for r in line["resourceSpans"] for s in r["scopeSpans"])
        return {
            span["name"]: (
                {attribute["key"] for attribute in span["attributes"]},
                [(e["name"], len(e["attributes"])) for e in span.get("events", ())],
                span["status"],
            )
            for scope in scopes
            for span in scope["spans"]
        }

    assert written(tracer_provider=TracerProvider()) == written()


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (None, (True, True, True)),
        (Privacy(pii=True), (False, False, False)),
        (Privacy(content=True), (True, False, False)),
        (Privacy(tool_content=True), (False, True, False)),
        (Privacy(True, True, redact_patterns=["Marlow"]), (True, False, True)),
    ],
)
def test_guard_s_policy_holds_for_our_spans(profile, policy, expected):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(export.guard(exporter, privacy=policy)))
    with Telemetry(provider, privacy=EVERYTHING, profile=profile) as tel:
        converse(tel)
    text = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert seen(text) == expected
    assert ("4711" in text, "ValueError" in text) == (True, True)


def test_guard_with_the_same_policy_does_not_redact_twice():
    provider, privacy = TracerProvider(), Privacy(content=True, redactor=lambda text: f"{text}!")
    guarded = exporter_on(provider, privacy)
    with Telemetry(provider, privacy=privacy) as tel, suppress(ValueError), tel.task("check"):
        raise ValueError(WHY)
    assert f'"{WHY}!"' in guarded()


def test_guard_hashes_a_session_that_was_recorded_raw():
    provider = TracerProvider()
    guarded = exporter_on(provider, Privacy())
    with Telemetry(provider, privacy=Privacy(conversation_id="raw")) as tel:
        tel.dispatch("a", session=FOUND).start().end()
    assert ("gen_ai.conversation.id" in guarded(), FOUND in guarded()) == (True, False)


def test_second_destination_gets_content_only_if_it_asks(tmp_path):
    provider, paths = TracerProvider(), [tmp_path / name for name in "abc"]
    with (
        connect("file", path=paths[0], tracer_provider=provider, privacy=EVERYTHING) as tel,
        connect("file", path=paths[1], tracer_provider=provider, privacy=EVERYTHING),
        connect("file", path=paths[2], tracer_provider=provider),
    ):
        converse(tel)
    assert [any(seen(path.read_text())) for path in paths] == [True, True, False]


def test_logger_provider_s_own_policy_holds_for_our_records(tmp_path):
    logs = export.logger_provider("file", path=(path := tmp_path / "logs.json"), privacy=Privacy())
    tel = Telemetry(TracerProvider(), logger_provider=logs, privacy=EVERYTHING)
    with tel, suppress(ValueError), tel.dispatch("a"):
        tel.score("fine", 1, explanation=SAID)
        raise ValueError(WHY)
    logs.shutdown()
    assert seen(path.read_text()) == (False, False, False)
    assert "ValueError" in path.read_text()


def test_a_record_that_a_policy_has_changed_still_reaches_a_receiver(http):
    logs = export.logger_provider(endpoint=http.url, privacy=Privacy())
    with (
        Telemetry(TracerProvider(), logger_provider=logs, privacy=EVERYTHING) as tel,
        tel.task("t"),
    ):
        tel.score("polite", 1, explanation=SAID)
    logs.shutdown()
    sent = b"".join(request.body for request in http.seen)
    assert (b"polite" in sent, SAID.encode() in sent) == (True, False)


@pytest.mark.parametrize("has_a_model_call", [True, False])
def test_import_withholds_unknown_text_in_a_trace_with_gen_ai_work(tmp_path, has_a_model_call):
    def line(number, attributes):
        ids = {"traceId": "ab" * 16, "spanId": f"{number:016x}", "name": "work"}
        times = dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), 1_780_000_000 * 10**9)
        return json.dumps({**ids, **times, "attributes": attributes}) + "\n"

    first = line(1, {"acme.note": f"it is {SAID}", "acme.tier": "gold", "url.path": "/a b"})
    last = line(2, {"gen_ai.operation.name": "chat"} if has_a_model_call else {})
    (tmp_path / "a.json").write_text(first)
    (tmp_path / "b.json").write_text(last)
    out = tmp_path / "out.json"
    command("import", tmp_path / "a.json", tmp_path / "b.json", "--otlp-json", out)
    written = out.read_text()
    assert (SAID in written) != has_a_model_call
    assert ("gold" in written, "/a b" in written) == (True, True)
