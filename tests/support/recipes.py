"""The recipes of `docs/other-evaluators.md`, and a run to try them on."""

import re

from support.judged import to_file
from support.needs import ROOT

QUESTION, RESULT, ANSWER = "Can I return shoes?", "Returns are free for 30 days.", "Yes, for free."


def recipe(title):
    page = (ROOT / "docs" / "other-evaluators.md").read_text(encoding="utf-8")
    return re.search(rf"## {re.escape(title)}\n.*?```python\n(.*?)```", page, re.DOTALL)[1]


def save_a_run(folder):
    """It has the default profile, a real session id, and a tool that returns text."""
    tel = to_file(folder / "runs.json")
    with tel, tel.dispatch("helper", input=QUESTION, session="chat-42") as agent:
        tel.tool("read_policy", call_id="c1", input="returns").start().end(output=RESULT)
        agent.record(output=ANSWER)
