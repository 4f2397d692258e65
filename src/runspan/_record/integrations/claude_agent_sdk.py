"""Traces the Claude Agent SDK, whose messages are the stream that `runspan import` reads."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from claude_agent_sdk import ClaudeSDKClient
from claude_agent_sdk._internal.client import InternalClient

from runspan._core.wire import read
from runspan._record import coding_agents
from runspan._record.integrations import Host, Scope, guarded, watched


def install(host: Host) -> None:
    conversations: WeakKeyDictionary[Any, _Conversation] = WeakKeyDictionary()

    def process_query(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """Wraps what `query` calls, since programs import `query` before it is patched."""
        given = dict(zip(("prompt", "options", "transport"), args, strict=False)) | kwargs
        conversation = _Conversation(host, given.get("options"))
        given["prompt"] = conversation.ask(given.get("prompt"))
        return watched(wrapped(**given), conversation, reading=conversation.current)

    def of(client: Any) -> _Conversation:
        if client not in conversations:
            conversations[client] = _Conversation(host, client.options)
        return conversations[client]

    async def ask(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        """Wraps `connect` and `query`, either of which may bring a prompt."""
        if (prompt := args[0] if args else kwargs.get("prompt")) is None:
            return await wrapped(*args, **kwargs)
        options = {name: value for name, value in kwargs.items() if name != "prompt"}
        try:
            return await wrapped(of(client).ask(prompt), *args[1:], **options)
        except BaseException as error:
            of(client).fail(error)
            raise

    def receive(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        return watched(wrapped(*args, **kwargs), _OneReading(of(client)))

    async def disconnect(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if (conversation := conversations.pop(client, None)) is not None:
            conversation.left()
        return await wrapped(*args, **kwargs)

    host.patch(InternalClient, "process_query", process_query)
    host.patch(ClaudeSDKClient, "connect", ask)
    host.patch(ClaudeSDKClient, "query", ask)
    host.patch(ClaudeSDKClient, "receive_messages", receive)
    host.patch(ClaudeSDKClient, "disconnect", disconnect)


class _Steps:
    """A recorder that turns the parser's steps into scopes on the host."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.root: Scope | None = None
        self.above: Scope | None = None  # what was current when the prompt was sent
        self.error: BaseException | None = None  # what has ended the run, if anything

    def start(self, step: coding_agents.Step) -> None:
        parent = step.parent.handle if step.parent else self.above
        options = {name: value for name, value in step.options.items() if value is not None}
        step.handle = self._host.start(step.payload, parent=parent, at=step.start.ns, **options)
        if step.parent is None:
            self.root = step.handle

    def note(self, step: coding_agents.Step, payload: Any, at: coding_agents.Moment) -> None:
        step.handle.note(payload)

    def end(
        self, step: coding_agents.Step, at: coding_agents.Moment, result: dict[str, Any]
    ) -> None:
        is_cut_off = self.error is not None and result.get("outcome") == "abandoned"
        if is_cut_off:
            del result["outcome"]
            if step.parent is None:  # The program may have spent more than it had told.
                result["usage_complete"] = False
        step.handle.record(**result)
        if not is_cut_off:
            step.handle.finish(at=at.ns)
        else:
            step.handle.finish(self.error if step.parent is None else GeneratorExit())


class _Conversation:
    """Traces the messages of one `query` or one client.

    One prompt with its result is a run. It stays open for sub-agents in the background.
    """

    def __init__(self, host: Host, options: Any) -> None:
        self.report = host.report
        self._host = host
        self._options = options
        self._steps = _Steps(host)
        self._reader = coding_agents.ClaudeMessages(self._steps)
        self._waiting: deque[tuple[Any, Scope | None]] = deque()

    def ask(self, prompt: Any) -> Any:
        """Notes a prompt, and returns what to send: a stream of prompts is wrapped."""
        if isinstance(prompt, AsyncIterable):
            return watched(prompt, _Prompts(self, self._host.current()))
        self.asked(prompt, self._host.current())
        return prompt

    @guarded("starting a Claude agent's run")
    def asked(self, prompt: Any, above: Scope | None) -> None:
        """Queues a prompt, whose run begins once the one before it has been answered."""
        self._waiting.append((prompt, above))
        self._begin_next()

    def _begin_next(self) -> None:
        if self._reader.is_answered:
            self._reader.finish()
        if self._waiting and self._reader.agent is None:
            prompt, self._steps.above = self._waiting.popleft()
            system = read(self._options, "system_prompt")
            self._reader.ask(
                prompt,
                model=read(self._options, "model"),
                system=system if isinstance(system, str) else read(system, "append"),
            )

    @contextmanager
    def current(self) -> Iterator[None]:
        """A block in which the run is current, so that the SDK's tools are beneath it."""
        root = self._steps.root
        if root is not None and root.is_open:
            root.enter()
        try:
            yield
        finally:
            if root is not None:
                root.leave()

    @guarded("reading a Claude agent's message")
    def event(self, event: Any) -> None:
        session = read(event, "session_id") or read(event, "data", "session_id")
        if session and self._steps.root is not None:
            self._steps.root.name_session(session)
        self._reader.read_message(event)
        if self._reader.is_answered and (self._waiting or not self._reader.has_work_in_background):
            self._begin_next()

    @guarded("ending a Claude agent's run")
    def fail(self, error: BaseException | None) -> None:
        self._steps.error = error
        try:
            self._reader.finish()
        finally:
            self._steps.error = None

    def drained(self) -> None:
        self.fail(None)

    def left(self) -> None:
        self.fail(GeneratorExit())


class _OneReading:
    """Listens to one reading of a client's messages. Leaving it early does not end the run."""

    def __init__(self, conversation: _Conversation) -> None:
        self._conversation = conversation

    def event(self, event: Any) -> None:
        self._conversation.event(event)

    def drained(self) -> None:
        self._conversation.drained()

    def left(self) -> None:
        pass

    def fail(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self._conversation.fail(error)


class _Prompts:
    """Listens to a stream of prompts, and queues each of them."""

    def __init__(self, conversation: _Conversation, above: Scope | None) -> None:
        self._conversation, self._above = conversation, above

    def event(self, event: Any) -> None:
        if read(event, "type") == "user":
            self._conversation.asked([read(event, "message")], self._above)

    def drained(self) -> None:
        pass

    left = drained

    def fail(self, error: BaseException) -> None:
        pass
