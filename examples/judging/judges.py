"""Judges for `runspan evaluate --with judges.py:correct`."""


def correct(run):
    return run.labels["expected"] in run.answer


def grounded(run):
    return any(run.answer in call.result for call in run.tool_calls)
