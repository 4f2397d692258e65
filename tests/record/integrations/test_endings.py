"""However a run is started and however it ends, the trace has what the server billed."""

import asyncio
import contextlib
import gc
import threading
from collections import Counter

import pytest
from support.frameworks import FRAMEWORKS
from support.more_frameworks import MORE_FRAMEWORKS
from support.receivers import Reply, eventually
from support.traced import outcome

from runspan.testing import check_trace

ENDINGS = ["ends well", "tool fails", "model fails", "cancelled", "reader leaves"]
# Only a stream has a reader that can leave.
MATRIX = [
    (name, mode, ending)
    for name, framework in (FRAMEWORKS | MORE_FRAMEWORKS).items()
    for mode in getattr(framework, "modes", ["sync", "async", "streamed"])
    for ending in ENDINGS
    if mode == "streamed" or ending != "reader leaves"
]


class Story:
    """The model asks for one tool and then answers, unless the ending comes between."""

    def __init__(self, model, mode, ending, answer):
        self.mode, self.ending = mode, ending
        self.in_tool, self.may_return = threading.Event(), threading.Event()
        self.refusals = 0
        if ending != "reader leaves":
            model.script.append([("c1", "lookup", {"order": "A-1"})])
        model.script.append(answer)
        answer = model.http.answer

        def refuse_the_second(request):
            if not model.billed:
                return answer(request)
            self.refusals += 1
            return Reply(400, b'{"error": {"message": "no"}}', {"Content-Type": "application/json"})

        if ending == "model fails":
            model.http.answer = refuse_the_second

    def tool(self):
        def lookup(order: str) -> str:
            """Finds an order."""
            if self.ending == "tool fails":
                raise LookupError(order)
            if self.ending == "cancelled" and self.mode == "sync":
                raise KeyboardInterrupt
            if self.ending == "cancelled":
                self.in_tool.set()
                self.may_return.wait(30)
            return "sent"

        return lookup

    def play(self, agent):
        """Gives what the application caught, if anything."""
        try:
            if self.mode == "sync":
                # A framework may leave its own loop on the thread, so it gets a thread of its own.
                return in_a_thread(agent.run_sync)
            asyncio.run(self._play_async(agent))
        except BaseException as error:
            return type(error)
        return None

    async def _play_async(self, agent):
        whole = self.ending != "reader leaves"
        task = asyncio.ensure_future(agent.run() if self.mode == "async" else agent.stream(whole))
        try:
            if self.ending == "cancelled":
                assert await asyncio.to_thread(self.in_tool.wait, 30)
                task.cancel()
                await asyncio.wait([task], timeout=0.3)
        finally:
            self.may_return.set()
        await task
        await asyncio.sleep(0.05)  # What a framework left running gets to clean up.


def in_a_thread(function):
    caught = []

    def run():
        try:
            function()
        except BaseException as error:
            caught.append(type(error))
        with contextlib.suppress(RuntimeError):
            loop = asyncio.get_event_loop()
            with contextlib.suppress(BaseException):
                loop.run_until_complete(asyncio.sleep(0.05))
            loop.close()

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return caught[0] if caught else None


def every_scope_has_ended(cap):
    gc.collect()
    cap.telemetry.flush()
    kinds = Counter(envelope.kind.rpartition(".")[2] for envelope in cap.envelopes)
    return kinds["started"] == kinds["ended"] == len(cap.spans) > 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("client", [["openai"], []], ids=["with its client", "alone"])
@pytest.mark.parametrize(("name", "mode", "ending"), MATRIX)
@pytest.mark.slow
def test_trace_has_the_billed_tokens_and_the_true_ending(cap, model, name, mode, ending, client):
    framework = (FRAMEWORKS | MORE_FRAMEWORKS)[name]
    story = Story(model, mode, ending, getattr(framework, "answer", "word " * 50))
    agent = framework(story.tool(), **({} if name in FRAMEWORKS else {"tel": cap.telemetry}))
    cap.telemetry.instrument(name, *(["openai"] if hasattr(agent, "needs_client") else client))
    caught = story.play(agent)
    eventually(lambda: every_scope_has_ended(cap), seconds=10)

    check_trace(cap.spans)
    (root,) = [span for span in cap.spans if span.parent is None]
    counted = cap.total("gen_ai.usage.input_tokens"), cap.total("gen_ai.usage.output_tokens")
    if counted != (100 * model.billed, 10 * model.billed):
        # The usage comes last in a stream, so a reader that left may never have had it.
        assert ending == "reader leaves" or (ending == "cancelled" and agent.is_a_program)
        assert root.attributes.get("runspan.usage.complete") is False
    assert root.attributes.get("runspan.usage.input_tokens", 0) == counted[0]

    def outcomes(kind):
        return [outcome(span) for span in cap.spans if span.attributes["runspan.scope"] == kind]

    if ending in ("cancelled", "reader leaves"):
        assert outcome(root) in getattr(agent, "stops_as", ["cancelled"])
        assert "failed" not in map(outcome, cap.spans)
    else:
        assert outcome(root) == ("failed" if caught else "done")
        assert outcomes("tool")[0] == ("failed" if ending == "tool fails" else "done")
        refusals = 0 if hasattr(agent, "is_a_program") else story.refusals
        assert outcomes("chat") == ["done"] * model.billed + ["failed"] * refusals
        assert bool(caught) == (ending == "model fails") or ending == "tool fails"
