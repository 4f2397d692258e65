"""An exception that leaves a run is recorded again by each span above, such as a web server's."""

from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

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


def test_error_that_may_leave_stays_on_the_span_above():
    web = Service(Privacy(content=True))
    with suppress(ValueError), web.span("POST /ask"), web.tel.dispatch("helper"):
        fail("rate limit reached")
    assert '"exception.message": "rate limit reached"' in web.text_of("POST /ask")


def test_span_keeps_its_own_error_beside_a_failed_run_and_above_one_that_recovered():
    web = Service()
    with suppress(ValueError), web.span("POST /ask"):
        with web.tel.dispatch("helper"), suppress(ValueError), web.tel.tool("pay"):
            fail(CARD)
        fail("the disk is full")
    with web.span("POST /retry"):
        with suppress(ValueError), web.tel.dispatch("helper"):
            fail(CARD)
        with suppress(ValueError), web.span("INSERT"):
            fail("the table is locked")
    assert '"exception.message": "the disk is full"' in web.text_of("POST /ask")
    assert '"exception.message": "the table is locked"' in web.text_of("INSERT")
