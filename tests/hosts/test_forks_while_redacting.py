"""A child that is forked while another thread is inside RE2 can still redact."""

import pytest
from support.needs import forks, python

# The pattern has a million states. RE2 builds them as it reads, and holds a lock meanwhile.
PROGRAM = """
import os, random, signal, sys, threading, time
from runspan._core.redaction.redactor import Redactor

redactor = Redactor(patterns=["a[ab]{20}c"])

def redact(seed, length):
    letters = "".join(random.Random(seed).choices("ab", k=length))
    return redactor.text(f"{letters} {sys.argv[1]} password=hunter2hunter2")

def load():
    for seed in range(10**6):
        redact(seed, 100_000)

threading.Thread(target=load, daemon=True).start()
for child in range(12):
    time.sleep(0.02)
    if not os.fork():
        signal.alarm(30)
        result = redact(f"child {child}", 500)
        os._exit("hunter2" in result or "ac" in result)
    if status := os.wait()[1]:
        break
os._exit(bool(status))
"""


@forks
@pytest.mark.parametrize("secret", ["", "a" * 21 + "c"], ids=["searching", "replacing"])
def test_a_child_redacts_although_a_thread_was_scanning_at_the_fork(secret):
    done = python(secret, code=PROGRAM)
    assert done.returncode == 0, done.stderr
