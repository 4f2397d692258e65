"""A marker goes into every input, and everything that leaves is searched for it."""

import io
import logging

import pytest
from support.scripted import everything
from support.signals import Loggers, Meters

from runspan import Privacy
from runspan import events as e
from runspan.sinks import AuditLog, ConsoleSink, FileSink, Recording

KEY = "ghp_" + "Zq7Xk2Vw9Jm4" * 3
SAID, DID, SESSION = f"SAID-MARK {KEY}", f"DID-MARK {KEY}", "SESSION-MARK"


def misuse(tel):
    """Content where it does not belong, which must not come back out in an error report."""
    with tel.chat("m", temperature=SAID, parent=SAID, attributes=SAID) as chat:
        chat.record(usage=SAID, outcome=SAID, colour=SAID)
        tel.note(SAID)
        tel.note(e.Budget(resource=SAID))
        tel.score("n", SAID, target=SAID)
        tel.emit(SAID)
        tel.emit(e.Started("1", e.Task("t"), time_ns=SAID, trace_id=SAID))
    with tel.tool(KEY, input={KEY: DID}, labels={"note": KEY, "password": DID}):
        tel.note(e.Phase(KEY))
        tel.score(KEY, label=KEY)


def quoting(envelope):
    raise ValueError(SAID + DID)


def all_that_leaves(traced, tmp_path, caplog, **arguments):
    meters, loggers, console = Meters(), Loggers(), io.StringIO()
    recording, audit = Recording(), AuditLog(payload="verbatim", chunks=True)
    sinks = [FileSink(tmp_path / "trace"), ConsoleSink(console), recording, audit, quoting]
    providers = {"meter_provider": meters.provider, "logger_provider": loggers.provider}
    cap = traced(sinks=sinks, tier="firehose", **providers, **arguments)
    with caplog.at_level(logging.DEBUG):
        everything(cap.telemetry, SAID, DID, SESSION)
        misuse(cap.telemetry)
        stats = cap.telemetry.close()
    records = [(record.body, dict(record.attributes)) for _, record in loggers.records()]
    outputs = [cap.everywhere(), cap.reported(), stats, caplog.text, records, meters.all()]
    outputs += [console.getvalue(), recording.to_dict(), audit.bundle()]
    return repr([*outputs, (tmp_path / "trace").read_bytes()])


@pytest.mark.parametrize("content", [False, True])
@pytest.mark.parametrize("tool_content", [False, True])
@pytest.mark.parametrize("profile", ["default", "structured", "agentcore"])
@pytest.mark.parametrize("logged", [False, True])
def test_only_what_was_asked_for_leaves(
    traced, tmp_path, caplog, content, tool_content, profile, logged
):
    arguments = {"profile": profile, "older_names": True, **({"on_error": None} if logged else {})}
    privacy = Privacy(content, tool_content)
    left = all_that_leaves(traced, tmp_path, caplog, privacy=privacy, **arguments)
    found = [marker in left for marker in ("SAID-MARK", "DID-MARK", SESSION, KEY)]
    assert found == [content, tool_content, False, False]


@pytest.mark.parametrize(
    "rule",
    [
        {"redact_patterns": ["[A-Z]+-MARK"]},
        {"redactor": lambda text: text.replace("-MARK", "")},
        {"redactor": quoting},
        {"max_content_chars": 5},
    ],
)
def test_what_a_rule_removes_leaves_by_no_other_way(traced, tmp_path, caplog, rule):
    privacy = Privacy(True, True, **rule)
    assert "-MARK" not in all_that_leaves(traced, tmp_path, caplog, privacy=privacy)
