"""Runs a coding agent until the tests pass, and traces its turns and tools under each attempt.

The agent here is a script that prints Claude Code's format. Its second try passes by emptying
the test, which is flagged. For the real one, use
["claude", "-p", "Fix the tests", "--output-format", "stream-json", "--verbose"].
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from runspan import Telemetry, events, export
from runspan.importers import Feed

AGENT = [sys.executable, str(Path(__file__).resolve()), "--be-the-agent"]
TEST = "from total import total\nassert total([1, 2]) == 3\n"
EDITS = [("total.py", "total = max"), ("test_total.py", ""), ("total.py", "total = sum")]


def be_the_agent(number):
    name, text = EDITS[number - 1]
    Path(name).write_text(text)
    call = {"type": "tool_use", "id": "t1", "name": "Write", "input": {"file_path": name}}
    usage = {"input_tokens": 900, "output_tokens": 40}
    for record in (
        {"type": "system", "subtype": "init"},
        {
            "type": "assistant",
            "message": {"id": "m1", "model": "m", "content": [call], "usage": usage},
        },
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t1"}]}},
        {"type": "result", "subtype": "success"},
    ):
        print(json.dumps({"session_id": f"s{number}", **record}), flush=True)


def try_once(tel, folder, number):
    (test := folder / "test_total.py").write_text(TEST)
    with subprocess.Popen([*AGENT, str(number)], cwd=folder, stdout=subprocess.PIPE) as agent:
        feed = Feed(tel)
        for line in agent.stdout:
            feed.feed(line)
        feed.close(agent.wait())
    passed = subprocess.run([sys.executable, "-B", test], capture_output=True).returncode == 0
    untouched = test.read_text() == TEST
    tel.score("tests_pass", float(passed), evaluator="function")
    tel.score("tests_untouched", float(untouched), evaluator="function")
    if passed and not untouched:
        tel.note(events.Warning("suspicious_pass", "the agent edited the test"))
    return passed and untouched


def main(tel, folder):
    with tel.workflow("repair"), tel.task("fix the tests") as task:
        for number in (1, 2, 3):
            with tel.attempt() as attempt:
                attempt.record(satisfied=(satisfied := try_once(tel, folder, number)))
            if satisfied:
                return
        task.record(outcome="failed", reason="max_attempts")


if "--be-the-agent" in sys.argv:
    be_the_agent(int(sys.argv[-1]))
else:
    provider = export.provider("file", path="trace.otlp.json", service_name="repair")
    with Telemetry(provider) as telemetry, tempfile.TemporaryDirectory() as work:
        main(telemetry, Path(work))
