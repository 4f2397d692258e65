"""Spans for an evaluator, its results as scores, and a check of what consumers need."""

from runspan.evaluators.agentcore import AgentCore
from runspan.evaluators.checking import check
from runspan.evaluators.problems import Problem
from runspan.evaluators.round_trip import Judgement, collect, evaluate, ref_of
from runspan.evaluators.span_documents import documents

__all__ = [
    "AgentCore",
    "Judgement",
    "Problem",
    "check",
    "collect",
    "documents",
    "evaluate",
    "ref_of",
]
