"""What every integration is written against, ours and anyone else's."""

from __future__ import annotations

import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import wrapt

from runspan.engine import context, identity, origins
from runspan.engine.engine import Engine
from runspan.engine.nodes import Node
from runspan.engine.origins import Origin
from runspan.events import Attempt, Pause, Resume, Started
from runspan.events.kinds import Start
from runspan.events.result import Outcome
from runspan.faults import guarded
from runspan.integrations.calls import ModelCall
from runspan.integrations.steps import Step
from runspan.scopes.ref import Ref
from runspan.scopes.scope import Scope, origin_of
from runspan.wire import Api

PAUSED_RUNS = 4096


class Host:
    """One integration's way into a `Telemetry`. Its `install(host)` function gets one.

    Attributes:
        name: the integration's name, which is the `source` of its events.
        telemetry: the `Telemetry` that it reports to.
        content: whether messages can leave at all. If not, there is no need to read them.
        control_flow: put here the library's exceptions that are no failure, each with its outcome.
        report: `report(template, *values)` tells the user of a fault, and never raises.
    """

    def __init__(self, telemetry: Any, name: str) -> None:
        self.name = name
        self.telemetry = telemetry
        self.control_flow: dict[type[BaseException], Outcome] = {}
        self._engine: Engine = telemetry._engine
        self.report = self._engine.report
        self.content = self._engine.gate.content
        self._metadata_keys: set[str] = set()
        self._reported: set[str] = set()
        self._listeners: list[Callable[[Ref], object]] = []
        self._removal = ExitStack()
        self._paused: OrderedDict[Hashable, tuple[Ref, Any]] = OrderedDict()
        self._lock = threading.RLock()

    def patch(
        self, owner: Any, name: str, wrapper: Callable[..., Any], *, optional: bool = False
    ) -> None:
        """Wraps `owner.name` with `wrapper(wrapped, instance, args, kwargs)`, until removal.

        If another library has wrapped ours by then, ours goes idle instead. If there is no such
        name, the integration is not installed, unless the hook is `optional`.
        """
        if optional and name not in vars(owner):
            return
        original, active = vars(owner)[name], True
        patched = wrapt.FunctionWrapper(original, wrapper, lambda: active)

        def restore() -> None:
            nonlocal active
            active = False
            if vars(owner)[name] is patched:
                setattr(owner, name, original)

        setattr(owner, name, patched)
        self.on_removal(restore)

    def trace(
        self,
        owner: Any,
        name: str,
        start: Callable[[Any, dict[str, Any]], Step | None],
        done: Callable[[Step, Any], object] | None = None,
    ) -> None:
        """Makes each call of a plain or async method a step, which is current during the call.

        `start(instance, arguments)` gets the arguments by name, and returns the step or None.
        `done(step, result)` records the result, which by default becomes the output. A fault in
        either is reported, and never reaches the application.
        """
        method = vars(owner)[name]
        names = list(inspect.signature(method).parameters)[1:]
        doing = f"tracing {owner.__name__}.{name}"

        def begin(instance: Any, args: Any, kwargs: Any) -> Step | None:
            with self.guard(doing):
                return start(instance, dict(zip(names, args, strict=False)) | kwargs)
            return None

        def record(step: Step, result: Any) -> Any:
            with self.guard(doing):
                if done is None:
                    step.record(output=result)
                else:
                    done(step, result)
            return result

        def plain(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
            if (step := begin(instance, args, kwargs)) is None:
                return wrapped(*args, **kwargs)
            with step:
                return record(step, wrapped(*args, **kwargs))

        async def awaited(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
            if (step := begin(instance, args, kwargs)) is None:
                return await wrapped(*args, **kwargs)
            with step:
                return record(step, await wrapped(*args, **kwargs))

        self.patch(owner, name, awaited if inspect.iscoroutinefunction(method) else plain)

    def on_removal(self, undo: Callable[[], object]) -> None:
        """Has `undo` called when the integration is switched off, or fails to install."""
        self._removal.callback(undo)

    @contextmanager
    def guard(self, doing: str) -> Iterator[None]:
        """Reports an exception in the block, which then never reaches the application."""
        try:
            yield
        except Exception as error:
            self.report.crashed(doing, error)

    def labels(self, metadata: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The part of a run's metadata that the user named in `instrument(metadata=)`."""
        if not (metadata and self._metadata_keys):
            return None
        return {key: metadata[key] for key in sorted(self._metadata_keys) if key in metadata}

    def current(self) -> Step | None:
        """The innermost open scope here, whoever started it."""
        now, top = context.current()
        top = context.owned_by(self._engine, top)
        if top is None or top.node.ended or context.is_suppressed(now):
            return None
        return Step(top.scope, self.control_flow, self._finished)

    def start(
        self,
        payload: Start,
        *,
        parent: Step | Mapping[str, str] | None = None,
        resumes: Hashable = None,
        at: int | None = None,
        **options: Any,
    ) -> Step:
        """Starts a step, and does not make it current.

        Args:
            payload: what starts, such as `runspan.events.Tool(name="search")`.
            parent: the step above, or W3C headers. A scope that the application has opened beneath
                that step comes between. With none, the step goes under the current scope.
            resumes: the key that `pause` was given, which leads back to the paused run's trace.
            at: the start, in nanoseconds since 1970, if it was earlier than now.
            **options: those of any scope, such as `input=` and `labels=`. `session=` gives way to a
                session that the user named. `content=False` keeps all content out, here and
                beneath.
        """
        scope = Scope(self.telemetry, payload, None)
        now, top = context.current()
        paused = None
        if not context.is_suppressed(now) and not (type(parent) is Step and parent._node is None):
            origin = origins.implied(self._engine, now, top)
            if isinstance(parent, Step):
                origin = self._beneath(parent, origin)
            else:
                paused = None if resumes is None else self._paused.pop(resumes, None)
                if origin[0] is None and (earlier := paused[0] if paused else parent):
                    origin = origin_of(self._engine, earlier, now) or origin
                if "session" in options and self._has_session(origin):
                    del options["session"]
            given = None if at is None else Started(id="", payload=payload, time_ns=at)
            scope._node = self._engine.open(payload, options, origin, self.name, given)
        step = Step(scope, self.control_flow, self._finished)
        if paused is not None:
            step.note(Resume(reason=paused[1]))
        return step

    @guarded("reading a model request")
    def model_call(
        self, api: Api, body: dict[str, Any], *, provider: str | None = None, url: object = None
    ) -> ModelCall:
        """Starts a request to a model, and makes its chat current until `sent()`.

        Args:
            api: the reader, such as `runspan.wire.CHAT_COMPLETIONS`.
            body: the request, as that API has it.
            url: the server's address.

        It gives None if the request cannot be read.
        """
        return ModelCall(self, api, api.request(body), provider=provider, url=url)

    def report_once(self, message: str) -> None:
        """Tells the user of a fault that would otherwise come with every call."""
        if message not in self._reported:
            self._reported.add(message)
            self.report("%s: %s", self.name, message)

    def _beneath(self, parent: Step, implied: Origin) -> Origin:
        inner, above = implied[0], parent._node
        assert above is not None
        if inner is above:
            return implied
        if inner is not None and inner.place.source != self.name and above in inner.upwards():
            return implied
        return origins.under(above, implied[1])

    def _has_session(self, origin: Origin) -> bool:
        above, now, _ = origin
        who = above.place.identity if above else identity.bound_in(now, self._engine)[0]
        return who.conversation_id is not None

    def past_attempt(
        self, step: Step, number: int, error: BaseException | None, *, until: int | None = None
    ) -> None:
        """Adds an attempt that began with `step`, and was known to be one only afterwards."""
        self.start(Attempt(number=number), parent=step, at=step.started_ns).finish(error, at=until)

    def pause(self, step: Step, *, key: Hashable, reason: Any) -> None:
        """Marks a run as paused, for "approval", "input" or "quota". See `start(resumes=)`."""
        step.note(Pause(reason=reason))
        step.record(outcome="paused")
        if key is not None and step.is_open:
            with self._lock:
                self._paused[key] = step.ref, reason
                if len(self._paused) > PAUSED_RUNS:
                    self._paused.popitem(last=False)

    def _finished(self, node: Node, scope: Scope) -> None:
        """Tells `on_run_end` of a root, or of an agent that nothing of ours is above."""
        if not self._listeners or (node.kind.model_call and not node.place.root):
            return
        is_run = node.place.root or node.kind.content == "messages"
        if is_run and all(above.place.source != self.name for above in node.upwards()):
            self._announce(scope.ref)

    @guarded("calling on_run_end")
    def _announce(self, ref: Ref) -> None:
        for listener in self._listeners:
            listener(ref)
