"""Other tools' judges get the question, the answer and a tool's text."""

import json

import pytest
from support.judged import runs, scores
from support.recipes import ANSWER, QUESTION, RESULT, recipe, save_a_run

GRADER = """
import sys
from pathlib import Path
Path(__file__).with_name("given.json").write_text(sys.stdin.read())
print('{"score": 0.75}')
"""


@pytest.fixture(autouse=True)
def saved_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_a_run(tmp_path)


def test_strands_agents_evals(monkeypatch):
    grader = pytest.importorskip("strands_evals.evaluators").ToolCalled
    given, evaluate = [], grader.evaluate
    monkeypatch.setattr(grader, "evaluate", lambda *call: given.append(call[1]) or evaluate(*call))
    exec(recipe("strands-agents-evals"), {})
    (trace,) = given[0].actual_trajectory.traces
    (agent,) = [span for span in trace.spans if hasattr(span, "user_prompt")]
    (tool,) = [span for span in trace.spans if hasattr(span, "tool_call")]
    assert (agent.user_prompt, agent.agent_response) == (QUESTION, ANSWER)
    assert RESULT in tool.tool_result.content
    assert scores(runs("runs.json")[0]) == [("strands", 1)]


def test_agentevals_cli(tmp_path):
    pytest.importorskip("agentevals.runner")
    (tmp_path / "grader.py").write_text(GRADER)
    exec(recipe("agentevals-cli"), {})
    (turn,) = json.loads((tmp_path / "given.json").read_text())["invocations"]
    assert (turn["user_content"], turn["final_response"]) == (QUESTION, ANSWER)
    assert RESULT in turn["intermediate_steps"]["tool_responses"][0]["output"]
    assert scores(runs("runs.json")[0]) == [("faithful", 0.75)]
