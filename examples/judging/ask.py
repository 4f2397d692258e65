"""Asks one version of an agent every question: `python ask.py v1 old.json`."""

import sys
from pathlib import Path

import runspan
from runspan import Privacy

QUESTIONS = {  # each with what a right answer must say
    "Can I return shoes?": "30 days",
    "Can I return a gift card?": "cannot be returned",
    "How much is shipping?": "4 euros",
    "How fast is shipping?": "two days",
    "Is there a warranty?": "one year",
    "Does the warranty cover water?": "not water",
}
POLICIES = {
    "return": "Returns are free for 30 days. Gift cards cannot be returned.",
    "shipping": "Shipping costs 4 euros. It takes two days.",
    "warranty": "The warranty lasts one year. It covers faults, but not water.",
}

version, path = sys.argv[1:]
Path(path).unlink(missing_ok=True)  # `connect` appends, and an earlier try must not count.
tel = runspan.connect("file", path=path, privacy=Privacy(content=True, tool_content=True))


@tel.tool
def read_policy(topic: str) -> str:
    return POLICIES[topic]


def answer(question: str) -> str:
    """It stands in for your agent. The second version says more, but not about returns."""
    topic = next(topic for topic in POLICIES if topic in question)
    policy = read_policy(topic)
    is_whole = (topic == "return") == (version == "v1")
    return policy if is_whole else policy.partition(". ")[0]


for question, expected in QUESTIONS.items():
    with tel.dispatch("helper", input=question, labels={"expected": expected}) as agent:
        agent.record(output=answer(question))
tel.close()
