"""An exception's text is content wherever it is recorded, and its type always stays."""

import inspect
import traceback
import tracemalloc
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from runspan import Privacy, Telemetry, export

CARD = "Vq8t" + "Lm2X"
EVERYTHING = Privacy(content=True, tool_content=True, failed_tool_content=True)


class Service:
    def __init__(self, privacy=None):
        self.exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(
            SimpleSpanProcessor(export.guard(self.exporter, privacy=privacy))
        )
        self.span = provider.get_tracer("web").start_as_current_span
        self.tel = Telemetry(provider, privacy=privacy)

    def text_of(self, name=""):
        found = self.exporter.get_finished_spans()
        return "".join(span.to_json() for span in found if span.name.startswith(name))


def fail(text):
    raise ValueError(text)


@pytest.mark.parametrize(
    ("privacy", "options"),
    [
        (None, {}),
        (Privacy(content=True), {}),
        (EVERYTHING, {"redact": ["card"]}),
        (EVERYTHING, {"code_runner": True}),
    ],
)
def test_tool_s_argument_is_on_no_span_above_its_run(privacy, options):
    web = Service(privacy)
    pay = web.tel.tool("pay", **options)(lambda card: fail(f"bad {card}"))
    with suppress(RuntimeError), web.span("POST /pay"), web.span("handler"):
        try:
            with web.tel.dispatch("helper"), web.span("step"):
                pay(card=CARD)
        except ValueError as error:
            raise RuntimeError(f"it failed: {error}") from error
    assert CARD not in web.text_of()
    assert '"exception.type": "RuntimeError"' in web.text_of("POST /pay")
    assert "exception.message.withheld" in web.text_of("POST /pay")


def test_another_library_s_tool_error_is_not_on_its_agent_s_span():
    web = Service(Privacy(content=True))
    agent, tool = ({"gen_ai.operation.name": name} for name in ("invoke_agent", "execute_tool"))
    with suppress(ValueError), web.span("agent", attributes=agent), web.span("t", attributes=tool):
        fail(f"bad {CARD}")
    assert "ValueError" in web.text_of("agent")
    assert CARD not in web.text_of()


@pytest.mark.parametrize("privacy", [None, Privacy(content=True), Privacy(tool_content=True)])
def test_error_on_a_span_outside_any_run_needs_both_switches(privacy):
    web = Service(privacy)
    with suppress(ValueError), web.span("INSERT") as span:
        span.set_attributes({"db.error.detail": CARD, "note": f"after: bad {CARD}", "rows": 0})
        fail(f"bad {CARD}")
    assert CARD not in web.text_of()
    assert all(kept in web.text_of() for kept in ("ValueError", "after: ", '"rows": 0'))


def test_error_leaves_on_every_span_with_both_switches():
    web = Service(EVERYTHING)
    with suppress(ValueError), web.span("POST /ask"), web.tel.dispatch("helper"):
        fail("rate limit reached")
    assert web.text_of().count('"exception.message": "rate limit reached"') == 2


class CardDeclined(Exception):
    pass


def test_type_stays_where_only_the_status_has_it():
    web = Service()
    with suppress(CardDeclined), web.span("charge", record_exception=False):
        raise CardDeclined(CARD)
    with web.span("other") as span:
        span.set_status(StatusCode.ERROR, f"{CARD}: no such account")
    said = [span.status.description for span in web.exporter.get_finished_spans()]
    assert said == ["CardDeclined", None]


def test_span_inside_a_tool_keeps_a_value_that_its_rule_hides():
    web = Service(EVERYTHING)
    pay = web.tel.tool("pay", input={"card": CARD}, redact=["card"])
    with suppress(ValueError), pay, web.span("POST"):
        fail(f"bad {CARD}")
    assert CARD not in web.text_of()


def test_result_of_another_tracer_s_tool_is_not_in_our_error():
    web = Service(Privacy(content=True))
    with suppress(ValueError), web.tel.dispatch("helper"):
        with web.span("t") as tool:
            tool.set_attributes({"openinference.span.kind": "TOOL", "output.value": CARD})
        fail(f"cannot use {CARD}")
    assert CARD not in web.text_of()


@pytest.mark.parametrize("privacy", [Privacy(content=True), EVERYTHING])
def test_tool_s_exception_is_tool_content_in_another_run(privacy):
    web = Service(privacy)
    with pytest.raises(ValueError, match=CARD) as raised, web.tel.tool("pay"):
        fail(CARD)
    with suppress(RuntimeError), web.tel.dispatch("later"):
        raise RuntimeError(f"it failed: {raised.value}") from raised.value
    assert (CARD in web.text_of("invoke_agent later")) == (privacy is EVERYTHING)


def test_error_is_withheld_once_a_result_has_been_forgotten():
    web = Service(Privacy(content=True))
    tracemalloc.start()
    with suppress(ValueError), web.tel.dispatch("helper"):
        web.tel.tool("first").start().end(output=CARD)
        for number in range(40):
            web.tel.tool("read").start().end(output={"text": "x" * 2_000_000 + str(number)})
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        fail(CARD)
    assert held < 16 * 2**20
    assert CARD not in web.text_of()
    assert '"exception.message.withheld": "tool_content"' in web.text_of("invoke_agent")


@pytest.mark.parametrize("form", ["message", "traceback", "attributes"])
def test_log_record_keeps_no_exception_s_text(tmp_path, form):
    logs = export.logger_provider("file", path=(path := tmp_path / "logs.json"))
    if "body" not in inspect.signature((logger := logs.get_logger("web")).emit).parameters:
        pytest.skip("this release of OpenTelemetry emits only its own records")
    try:
        fail(CARD)
    except ValueError as error:
        if form == "message":
            logger.emit(body=f"request failed: {error!r}")
        printed = traceback.format_exc()
    if form == "traceback":
        logger.emit(body={"event": "request failed", "details": printed})
    if form == "attributes":
        said = {"exception.type": "ValueError", "exception.message": CARD}
        logger.emit(body=f"request failed: {CARD}", attributes=said)
    logs.shutdown()
    written = path.read_text()
    assert ("request failed" in written, "ValueError" in written) == (True, True)
    assert CARD not in written
