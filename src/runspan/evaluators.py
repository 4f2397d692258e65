"""Saved runs for judges, their results as scores, and a check of what consumers need."""

from runspan.evaluators.agentcore import AgentCore
from runspan.evaluators.checking import check
from runspan.evaluators.finding import runs, sessions
from runspan.evaluators.judgements import Judgement
from runspan.evaluators.judging import evaluate_runs
from runspan.evaluators.problems import Problem
from runspan.evaluators.round_trip import collect, evaluate, ref_of
from runspan.evaluators.span_documents import documents
from runspan.traces.run import Run, RunError, ToolCall
from runspan.traces.session import Session

__all__ = [
    "AgentCore",
    "Judgement",
    "Problem",
    "Run",
    "RunError",
    "Session",
    "ToolCall",
    "check",
    "collect",
    "documents",
    "evaluate",
    "evaluate_runs",
    "ref_of",
    "runs",
    "sessions",
]
