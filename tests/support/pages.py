"""Runs to look at on a page."""

from runspan import Usage

LETTER = "Dear customer,\nit has left.\n" + "More words.\n" * 20


def many_runs(tel, bad=7):
    """Twelve runs, of which one has a failed tool with a low score. Returns the tools' refs."""
    refs = []
    for number in range(12):
        is_bad, labels = number == bad, {"prompt": "v1" if number % 2 else "v2"}
        with tel.dispatch("helper", input=f"Where is order {number}?", labels=labels) as agent:
            tel.chat("large").start().end(usage=Usage(100, 10, cost=(number + 1) * 3e-6))
            with tel.tool("lookup", input={"order": f"A-{number}"}) as tool:
                why = "There is no such order." if is_bad else None
                tel.score("grounded", 0.1 if is_bad else 0.9, explanation=why)
                tool.record(output="sent", error=is_bad)
            agent.record(output="Sorry." if is_bad else LETTER, error=is_bad)
        refs.append(tool.ref)
    return refs
