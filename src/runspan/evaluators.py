"""Saved runs for judges, their results as scores, and a check of what consumers need."""

from runspan._read.evaluators.agentcore import AgentCore
from runspan._read.evaluators.checking import check
from runspan._read.evaluators.finding import runs, sessions
from runspan._read.evaluators.judgements import Judgement
from runspan._read.evaluators.judging import evaluate_runs
from runspan._read.evaluators.problems import Problem
from runspan._read.evaluators.round_trip import collect, evaluate, ref_of
from runspan._read.evaluators.span_documents import documents
from runspan._read.traces.run import Run, RunError, ToolCall
from runspan._read.traces.session import Session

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
