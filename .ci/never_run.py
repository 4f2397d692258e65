"""Fails if a test was skipped in every one of the given JUnit reports."""

import sys
from xml.etree import ElementTree

cases = [case for path in sys.argv[1:] for case in ElementTree.parse(path).iter("testcase")]
ran = {(c.get("classname"), c.get("name")) for c in cases if c.find("skipped") is None}
# A module that is skipped whole has no class name, and its own name in place of a test's.
ran |= {("", module) for module, _ in ran}
never = {(case.get("classname"), case.get("name")) for case in cases} - ran
sys.exit("\n".join(f"never run: {module} {name}" for module, name in sorted(never)) or None)
