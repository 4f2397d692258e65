"""Runs to read back, judge and compare."""

import json

import runspan
from runspan import Usage, evaluators
from support.cli import runspan as command
from support.traced import EVERYTHING

QUESTION, ANSWER = "Où est ma commande QX-1187?", "It left Rotterdam on Monday."


def data(*arguments):
    """The exit code and the JSON of a command."""
    done = command(*arguments, "--json")
    assert done.exit_code in (0, 1) and done.stdout, done.stderr
    return done.exit_code, json.loads(done.stdout)


def runs(source, **filters):
    return list(evaluators.runs(source, **filters))


def scores(run):
    return sorted((score.name, score.value) for score in run.scores)


def ask(tel, question, answer=ANSWER, outcome="done", **who):
    """One run with one model call. Returns its `Ref`."""
    with tel.dispatch("helper", input=question, **who) as agent:
        tel.chat("large", provider="openai").start().end(usage=Usage(100, 10, cost=0.25))
        agent.record(output=answer, outcome=outcome)
    return agent.ref


def to_file(path, **options):
    return runspan.connect("file", path=path, **{"privacy": EVERYTHING} | options)


def messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
