"""A message is redacted once in a process, and what is remembered of it is safe and bounded."""

import gc
import json
import tracemalloc

from runspan import Privacy
from runspan._core.privacy import memo
from runspan._core.redaction.redactor import Redactor

SECRET = "hunter2-" + "Zq7" * 5


def conversation(turns, opening="Hello"):
    said = [opening, *(f"Turn {turn} has password={SECRET}" for turn in range(turns))]
    return [{"role": "user", "content": text} for text in said]


def sent(cap):
    listed = (json.loads(span.attributes["gen_ai.input.messages"]) for span in cap.spans)
    return [len(messages) for messages in listed]


def test_bare_chats_redact_each_message_once(cap, monkeypatch):
    seen, by_rules = [], Redactor.by_rules
    monkeypatch.setattr(
        Redactor, "by_rules", lambda *given: seen.append(given[1]) or by_rules(*given)
    )
    messages = conversation(10)
    for turn in range(2, 12):
        cap.telemetry.chat("m", input=messages[:turn]).start().end()
    assert sum(text.startswith("Turn 0 ") for text in seen) <= 2  # A first sight may not count.
    assert sent(cap) == list(range(2, 12))
    assert SECRET not in "".join(span.to_json() for span in cap.spans)


def test_the_memo_keeps_nothing_unredacted(cap):
    cap.telemetry.chat("m", input=conversation(3)).start().end()
    remembered = repr(vars(cap.telemetry._engine.gate._messages._shared))
    assert "Turn 2 has" in remembered and SECRET not in remembered


def test_the_memo_is_bounded_in_bytes():
    shared = memo.SharedMemo()
    tracemalloc.start()
    for number in range(5000):
        shared.put(memo.digest_of(number), text := f"{number:10000}", len(text))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert memo.SHARED_BYTES / 4 < held <= memo.SHARED_BYTES


def test_new_history_works_for_bare_chats_of_conversations_that_take_turns(traced):
    cap = traced(privacy=Privacy(content=True, history="new"))
    for turns in (1, 3, 5):
        for opening in ("Hello", "Good day"):
            cap.telemetry.chat("m", input=conversation(turns, opening)).start().end()
    cap.telemetry.chat("m", input=conversation(7), principal="another").start().end()
    assert sent(cap) == [2] * 6 + [8]
