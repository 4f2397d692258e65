"""`pii` and `failed_tool_content`, given in code, in a config file or as flags."""

import json

import pytest
from support.cli import runspan
from support.sessions import SESSIONS

from runspan import Privacy


def test_failed_tool_content_shows_only_the_calls_that_failed(traced):
    cap = traced(privacy=Privacy(failed_tool_content=True))
    cap.telemetry.tool("works", input={"q": "quiet"}).start().end(output="quiet")
    with pytest.raises(KeyError), cap.telemetry.tool("fails", input={"q": "loud", "token": "t"}):
        raise KeyError("louder")
    shown = cap.json("execute_tool fails", "gen_ai.tool.call.arguments")
    assert shown == {"q": "loud", "token": "REDACTED"}
    assert ("louder" in cap.everywhere(), "quiet" in cap.everywhere()) == (True, False)


@pytest.mark.parametrize("how", ["flags", "config file"])
def test_import_takes_both_switches(tmp_path, how):
    session, out, config = (tmp_path / name for name in ("session", "out", "runspan.yaml"))
    text = "\n".join(map(json.dumps, SESSIONS["pi-session"][1]))
    session.write_text(text.replace("pytest", "mail ann@example.org"))
    config.write_text("observability: {privacy: {pii: true, failed_tool_content: true}}")
    switches = ["--pii", "--failed-tool-content"] if how == "flags" else ["--config", config]
    assert runspan("import", session, "--otlp-json", out, *switches).exit_code == 0
    assert "mail REDACTED" in out.read_text()
