"""Fails if a test was skipped in every one of the given JUnit reports."""

import sys
from xml.etree import ElementTree

skipped, ran = set(), set()
for path in sys.argv[1:]:
    for case in ElementTree.parse(path).iter("testcase"):
        # A module that is skipped whole has no class name, and its own name in place of a test's.
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        (ran if case.find("skipped") is None else skipped).add(name)

never = [name for name in skipped - ran if not any(test.startswith(f"{name}.") for test in ran)]
sys.exit("\n".join(f"never run: {name}" for name in sorted(never)) or None)
