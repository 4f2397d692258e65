"""What every integration is written against, ours and anyone else's."""

from __future__ import annotations

import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

import wrapt

from runspan._core.conventions.suppression import is_suppressed
from runspan._core.events import Attempt, Pause, Resume, Started
from runspan._core.events.kinds import Start
from runspan._core.events.result import Outcome
from runspan._core.faults import GuardedBlock, guarded
from runspan._core.patching import Wrapper, patch
from runspan._core.wire import Api
from runspan._record.engine import bindings, context, origins
from runspan._record.engine.nodes import Node
from runspan._record.engine.origins import Origin
from runspan._record.integrations.calls import ModelCall
from runspan._record.scopes.following import follow
from runspan._record.scopes.parameters import Parameters
from runspan._record.scopes.ref import Ref, ref_to
from runspan._record.scopes.scope import Scope, origin_of

if TYPE_CHECKING:
    from runspan._record.telemetry import Telemetry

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

    def __init__(self, telemetry: Telemetry, name: str) -> None:
        self.name = name
        self.telemetry = telemetry
        self.control_flow: dict[type[BaseException], Outcome] = {}
        self._engine = telemetry._engine
        self.report = self._engine.report
        self.content = self._engine.gate.content
        self._metadata_keys: set[str] = set()
        self._reported: set[str] = set()
        self._missing_hooks: list[str] = []
        self._listeners: list[Callable[[Ref], object]] = []
        self._removal = ExitStack()
        self._paused: OrderedDict[Hashable, tuple[Ref, Any]] = OrderedDict()
        self._lock = threading.RLock()

    def patch(self, owner: object, name: str, wrapper: Wrapper, *, optional: bool = False) -> None:
        """Wraps `owner.name` with `wrapper(wrapped, instance, args, kwargs)`, until removal.

        The owner is a class or a module. If it has no such name, the integration is not
        installed, unless the hook is `optional`.
        """
        if hasattr(owner, name) or not optional:
            self.on_removal(patch(owner, name, wrapper))
        else:
            self._missing_hooks.append(name)

    def on_import(self, module: str, install: Callable[[ModuleType], object]) -> None:
        """Calls `install` with the module once the application has imported it, which may be now.

        A fault in it is reported, and never fails the application's import.
        """
        waiting = [install]

        def imported(found: ModuleType) -> None:
            with self.guard(f"tracing {module}"):
                while waiting:
                    waiting.pop()(found)

        self.on_removal(waiting.clear)
        wrapt.register_post_import_hook(imported, module)

    def trace(
        self,
        owner: object,
        name: str,
        start: Callable[[Any, dict[str, Any]], Scope | None],
        done: Callable[[Scope, Any], object] | None = None,
    ) -> None:
        """Makes each call of a method or a function a scope, which lasts as long as its work.

        The work of a generator, or of a call that returns a stream, ends when that has been read.
        `start(instance, arguments)` gets the arguments by name, and returns the scope or None.
        `done(scope, result)` records the result, which by default becomes the output. A fault in
        either is reported, and never reaches the application.
        """
        declared = inspect.getattr_static(owner, name)
        parameters, doing = Parameters(declared), f"tracing {name}"

        def begin(instance: Any, args: Any, kwargs: Any) -> Scope | None:
            with self.guard(doing):
                return start(instance, parameters.all(args, kwargs, bound=instance is not None))
            return None

        def record(scope: Scope, result: Any) -> None:
            with self.guard(doing):
                if done is None:
                    scope.record(output=result)
                else:
                    done(scope, result)

        function = getattr(declared, "__func__", declared)
        self.patch(owner, name, follow(function, begin, record, any_stream=True))

    def on_removal(self, undo: Callable[[], object]) -> None:
        """Has `undo` called when the integration is switched off, or fails to install."""
        self._removal.callback(undo)

    def guard(self, doing: str) -> GuardedBlock:
        """Reports an exception in the block, which then never reaches the application."""
        return GuardedBlock(self.report, doing)

    def labels(self, metadata: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The part of a run's metadata that the user named in `instrument(metadata=)`."""
        if not (metadata and self._metadata_keys):
            return None
        return {key: metadata[key] for key in sorted(self._metadata_keys) if key in metadata}

    def current(self) -> Scope | None:
        """The innermost open scope here, whoever started it."""
        now, top = context.current()
        top = context.owned_by(self._engine, top)
        if top is None or top.node.ended or is_suppressed(now):
            return None
        return cast(Scope, top.scope)

    def start(
        self,
        payload: Start,
        *,
        parent: Scope | Mapping[str, str] | None = None,
        resumes: Hashable = None,
        reply: Any = None,
        at: int | None = None,
        **options: Any,
    ) -> Scope:
        """Starts a scope, and does not make it current.

        Args:
            payload: what starts, such as `runspan.events.Tool(name="search")`.
            parent: the scope above, or W3C headers. A scope that the application has opened beneath
                it comes between. With none, the new scope goes under the current one.
            resumes: the key that `pause` was given, which leads back to the paused run's trace.
            reply: what the person answered to the pause. It is content.
            at: the start, in nanoseconds since 1970, if it was earlier than now.
            **options: those of any scope, such as `input=` and `labels=`. `session=` gives way to a
                session that the user named. `content=False` keeps all content out, here and
                beneath.
        """
        scope = Scope(self.telemetry, payload, None)
        now, top = context.current()
        paused = None
        if not is_suppressed(now) and not (type(parent) is Scope and parent._node is None):
            origin = origins.implied(self._engine, now, top)
            if isinstance(parent, Scope):
                origin = self._beneath(parent, origin)
            else:
                paused = None if resumes is None else self._paused.pop(resumes, None)
                if origin[0] is None and (earlier := paused[0] if paused else parent):
                    origin = origin_of(self._engine, earlier, now) or origin
                if "session" in options and self._has_session(origin):
                    del options["session"]
            given = None if at is None else Started(id="", payload=payload, time_ns=at)
            scope._node = self._engine.open(payload, options, origin, self.name, given, scope)
        if scope._node is not None:
            scope._node.integration = self
        if paused is not None or reply is not None:
            scope.note(Resume(reason=paused[1] if paused else None, answer=reply))
        return scope

    def model_call(
        self, api: Api, body: dict[str, Any], *, provider: str | None = None, url: object = None
    ) -> ModelCall:
        """Starts a request to a model, whose chat is current until its `with` block ends.

        Args:
            api: the reader, such as `runspan.wire.CHAT_COMPLETIONS`.
            body: the request, as that API has it.
            url: the server's address.
        """
        return ModelCall(self, api, body, provider=provider, url=url)

    def _report_once(self, message: str) -> None:
        """Tells the user of a fault that would otherwise come with every call."""
        if message not in self._reported:
            self._reported.add(message)
            self.report(f"{self.name}: {message}")  # As its own template, it is never thinned out.

    def _beneath(self, parent: Scope, implied: Origin) -> Origin:
        """The origin under `parent`, or under a scope that other code has opened beneath it."""
        inner, above = implied[0], parent._node
        assert above is not None
        if inner is above:
            return implied
        if inner is not None and inner.place.source != self.name and above in inner.upwards():
            return implied
        return origins.under(above, implied[1])

    def _has_session(self, origin: Origin) -> bool:
        above, now, _ = origin
        who = above.place.identity if above else bindings.bound_in(now, self._engine).identity
        return who.conversation_id is not None

    def past_attempt(
        self, step: Scope, number: int, error: BaseException | None, *, until: int | None = None
    ) -> None:
        """Adds an attempt beneath the scope `step`, which was known to be one only later.

        It begins when `step` began, and ends with `error` at `until`, in nanoseconds since 1970, or
        now.
        """
        began = step._node.start_ns if step._node else None
        self.start(Attempt(number=number), parent=step, at=began).finish(error, at=until)

    def pause(self, step: Scope, *, key: Hashable, reason: Any) -> None:
        """Marks the run `step` as paused. `reason` is "approval", "input" or "quota".

        A later `start(resumes=key)` continues its trace.
        """
        step.note(Pause(reason=reason))
        step.record(outcome="paused")
        if key is not None and step.is_open:
            with self._lock:
                self._paused[key] = step.ref, reason
                if len(self._paused) > PAUSED_RUNS:
                    self._paused.popitem(last=False)

    def _scope_ended(self, node: Node) -> None:
        """Calls `on_run_end` for a root, or for this integration's outermost agent."""
        if not self._listeners or (node.kind.model_call and not node.place.root):
            return
        is_run = node.place.root or node.kind.content == "messages"
        if is_run and all(above.place.source != self.name for above in node.upwards()):
            self._announce(ref_to(node, self._engine.ref_key))

    @guarded("calling on_run_end")
    def _announce(self, ref: Ref) -> None:
        for listener in self._listeners:
            listener(ref)
