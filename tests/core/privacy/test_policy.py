import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from runspan import Privacy, Telemetry

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.mark.parametrize(
    ("environment", "arguments", "leaves"),
    [
        ({}, {}, []),
        ({CAPTURE: "SPAN_ONLY"}, {}, ["SAID"]),
        ({CAPTURE: "SPAN_ONLY"}, {"privacy": Privacy(content=False)}, []),
        ({CAPTURE: "yes please"}, {"profile": "agentcore"}, []),
        ({"RUNSPAN_CAPTURE_TOOL_CONTENT": "true"}, {}, ["DID"]),
        ({"RUNSPAN_PROFILE": "agentcore"}, {}, ["SAID"]),
        ({CAPTURE: "NO_CONTENT"}, {"profile": "agentcore"}, []),
    ],
)
def test_argument_beats_environment_beats_profile(
    traced, monkeypatch, environment, arguments, leaves
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    cap = traced(**arguments)
    with cap.telemetry.dispatch("a", input="SAID", session="s"):
        cap.telemetry.tool("t").start().end(output="DID")
    assert [marker for marker in ("SAID", "DID") if marker in cap.everywhere()] == leaves


def test_with_content_off_errors_have_a_type_and_no_text(traced):
    cap = traced()
    with pytest.raises(RuntimeError), cap.telemetry.dispatch("a"):
        try:
            with cap.telemetry.tool("t", input={"q": "MARK"}):
                raise ValueError("bad MARK")
        except ValueError as error:
            raise RuntimeError(str(error)) from error
    assert [span.attributes["error.type"] for span in cap.spans] == ["ValueError", "RuntimeError"]
    assert "MARK" not in cap.everywhere()


@pytest.mark.parametrize(
    "arguments",
    [
        {"tracer_provider": TracerProvider()},
        {"tracer_provider": TracerProvider(ALWAYS_OFF), "privacy": Privacy(True, True)},
        {"privacy": Privacy(True, True)},
    ],
)
def test_value_with_nowhere_to_go_is_never_read(arguments):
    reads = []

    class Watched:
        __slots__ = ("field",)

        def __getattribute__(self, name):
            reads.append(name)

    with Telemetry(**arguments) as tel, tel.chat("m", input=Watched()) as chat:
        chat.record(output=Watched())
        tel.tool("t", input=Watched()).start().end(output=Watched())
    assert set(reads) <= {"__class__"}


@pytest.mark.parametrize("size", [101, 95], ids=["as it is", "once it is wrapped"])
def test_sdk_length_limit_never_cuts_a_value(traced, monkeypatch, size):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "100")
    cap = traced(privacy=Privacy(tool_content=True))
    cap.telemetry.tool("t").start().end(output="x" * size)
    assert cap.attributes("execute_tool t")["runspan.tool.result.omitted_chars"] == size


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"content": "yes"}, "True"),
        ({"history": "some"}, "'all', 'new'"),
        ({"max_content_chars": 0}, "max_content_chars"),
        ({"redact_keys": "ssn"}, "list"),
        ({"redact_patterns": ["(?=a)"]}, "RE2"),
    ],
)
def test_wrong_policy_raises_at_once(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Privacy(**arguments)
