"""A profile of the user's own."""

from runspan import Privacy, Profile, Usage


def test_profile_adds_attributes_from_what_passed_the_gate(traced):
    def extra(attributes):
        return {"mine.input": attributes.get("gen_ai.input.messages", "withheld")}

    for content, expected in ((False, "withheld"), (True, "password=REDACTED")):
        cap = traced(profile=Profile(extra_attributes=extra), privacy=Privacy(content=content))
        cap.telemetry.dispatch("a", input="password=hunter2hunter2").start().end()
        assert expected in cap.attributes("invoke_agent a")["mine.input"]


def test_profile_that_raises_costs_only_its_own_attributes(traced):
    cap = traced(profile=Profile(extra_attributes=lambda attributes: 1 / 0))
    cap.telemetry.chat("m").start().end(usage=Usage(input=3))
    assert cap.total("gen_ai.usage.input_tokens") == 3
    assert "ZeroDivisionError" in cap.reported()[0]
