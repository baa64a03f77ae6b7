"""Streams, events, and the order in which their work runs.

Work runs at once, in the call that submits it, unless something that it must follow is unfinished. Only a host
function, a wait for a value or a kernel that waits can be. A host function or such a kernel gets a thread, which then
runs what queued up behind it.
"""

from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from os import write
from sys import is_finalizing
from time import perf_counter
from typing import TYPE_CHECKING, Any, ClassVar

from faultcuda._errors import Unmodelled
from faultcuda._sim.host import Host
from faultcuda._sim.model.lock import LOCK
from faultcuda._sim.model.objects import Context, Object

if TYPE_CHECKING:
    from faultcuda._sim.model.graphs import Capture, Graph, Node

NON_BLOCKING = 1
_BETWEEN_TURNS = 0.001  # seconds
_POLL_SECONDS = 0.01  # a stream may wait for a value that the host writes without telling anyone


class DeviceFault(Exception):
    """Work did what gives a sticky error."""

    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


class Work:
    """What a stream or a graph's node does. This base does nothing."""

    node_type: ClassVar[int] = 5  # CUgraphNodeType
    on_host: ClassVar[bool] = False
    graphs: Sequence["Graph"] = ()  # those within it

    def ready(self) -> bool:
        return True

    def run(self, context: Context) -> None:
        pass

    def turns(self, context: Context) -> Iterator[None]:
        """`run`, with a yield wherever other work should get a chance."""
        self.run(context)
        yield from ()

    def skip(self, context: Context) -> None:
        """In place of `run`, after a fault."""

    def enqueue(self, scheduler: "Scheduler", stream: "Stream") -> None:
        scheduler.add(stream, self)


NOTHING = Work()


class Task:
    """Work, placed in a stream."""

    started = False
    turns: Iterator[None] | None = None  # of work on the device that has started
    finished = 0.0  # the time

    def __init__(self, work: Work, after: Sequence["Task"]) -> None:
        self.work = work
        self.after = after


class Stream(Object):
    def __init__(self, context: Context, flags: int = 0, priority: int = 0) -> None:
        super().__init__()
        self.owner = self.context = context
        self.flags = flags
        self.priority = priority
        self.attributes: dict[int, Any] = {}
        self.tasks: deque[Task] = deque()
        self.capture: Capture | None = None
        self.frontier: list[Node] = []  # what the next captured node depends on

    @property
    def is_legacy(self) -> bool:
        return self is self.context.legacy_stream

    def synchronizes_with(self, other: "Stream") -> bool:
        if self.context is not other.context or (self.flags | other.flags) & NON_BLOCKING:
            return False
        return self.is_legacy or other.is_legacy


class Event(Object):
    def __init__(self, context: Context, flags: int) -> None:
        super().__init__()
        self.owner = self.context = context
        self.flags = flags
        self.task: Task | None = None  # of its last record
        self.capture: Capture | None = None  # or where that was captured
        self.frontier: list[Node] = []


class RecordEvent(Work):
    node_type = 7

    def __init__(self, event: Event) -> None:
        self.event = event

    def enqueue(self, scheduler: "Scheduler", stream: Stream) -> None:
        self.event.task, self.event.capture = scheduler.add(stream, NOTHING), None


class WaitEvent(Work):
    node_type = 6

    def __init__(self, event: Event) -> None:
        self.event = event

    def enqueue(self, scheduler: "Scheduler", stream: Stream) -> None:
        if self.event.task:
            scheduler.add(stream, NOTHING, [self.event.task])


class HostFunction(Work):
    node_type = 3
    on_host = True

    def __init__(self, host: Host, function: int, data: int) -> None:
        self.host = host
        self.function = function
        self.data = data

    def run(self, context: Context) -> None:
        self.host.call(self.function, self.data)


class Scheduler:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.busy: dict[Stream, None] = {}
        self.faults: list[str] = []
        self._unmodelled: str | None = None  # met by work that ran after its call had returned

    def ahead_of(self, stream: Stream) -> list[Task]:
        """The unfinished tasks that new work in this stream must follow."""
        return [other.tasks[-1] for other in self.busy if other is stream or other.synchronizes_with(stream)]

    def all_work(self) -> list[Task]:
        return [stream.tasks[-1] for stream in self.busy]

    def unfinished(self, context: Context) -> list[Task]:
        return [stream.tasks[-1] for stream in self.busy if stream.context is context]

    def add(self, stream: Stream, work: Work, after: Sequence[Task] = ()) -> Task:
        task = Task(work, [*after, *self.ahead_of(stream)] if self.busy else ())
        if not work.on_host and self._may_start(task):
            self._run(stream.context, task)
        if not task.finished:
            stream.tasks.append(task)
            self.busy[stream] = None
        if self.busy:
            self.advance()
        return task

    def wait(self, tasks: Sequence[Task]) -> None:
        if self.busy and is_finalizing():
            self.abandon_host_functions()
        while not self.done(tasks):
            LOCK.wait(_BETWEEN_TURNS if self._paused() else _POLL_SECONDS)

    def done(self, tasks: Sequence[Task]) -> bool:
        if self.busy:
            self._resume()
        if self._unmodelled:
            message, self._unmodelled = self._unmodelled, None
            raise Unmodelled(message)
        return all(task.finished for task in tasks)

    def advance(self) -> None:
        """Start everything that can be."""
        moved = True
        while moved:
            moved = False
            for stream in list(self.busy):
                while stream.tasks and not stream.tasks[0].started and self._may_start(stream.tasks[0]):
                    self._start(stream, stream.tasks[0])
                    moved = True

    def _paused(self) -> list[Stream]:
        return [stream for stream in self.busy if stream.tasks[0].turns]

    def _resume(self) -> None:
        """Give each kernel that waits a turn."""
        for stream in self._paused():
            self._start(stream, stream.tasks[0])
        self.advance()

    def _keep_running(self, task: Task) -> None:
        """The host may wait for a kernel without making any call."""
        with LOCK:
            while not task.finished:
                LOCK.wait(_BETWEEN_TURNS)
                self._resume()
            LOCK.notify()

    def abandon_host_functions(self) -> None:
        """After a fork, or at the interpreter's end, the threads of those that are running are gone."""
        for stream in list(self.busy):
            if stream.tasks[0].started and stream.tasks[0].work.on_host:
                self._finish(stream)

    def after_everything(self, function: Callable[[], None]) -> None:
        """Call a host function, in no stream, when the work submitted so far is over."""
        tasks = self.all_work()

        def wait_and_call() -> None:
            with LOCK:
                self.wait(tasks)
            function()

        self._call_host(wait_and_call)

    def _call_host(self, function: Callable[[], None]) -> None:
        """Run something on a thread of its own, where CUDA calls are refused."""

        def body() -> None:
            with LOCK:
                thread = self.host.thread()
            thread.in_host_function = True
            try:
                function()
            finally:
                thread.in_host_function = False

        if not is_finalizing():
            with suppress(RuntimeError):  # newer Pythons refuse threads earlier in their exit
                start_new_thread(body, ())
                return
        body()

    def _may_start(self, task: Task) -> bool:
        return (not task.after or all(earlier.finished for earlier in task.after)) and task.work.ready()

    def _run(self, context: Context, task: Task) -> None:
        """Run work on the device until it ends or waits."""
        is_new, task.started = not task.turns, True
        try:
            if context.device.fault:
                task.work.skip(context)
            else:
                for _ in (turns := task.turns or task.work.turns(context)):
                    task.turns = turns
                    if is_new:
                        with suppress(RuntimeError):  # at exit, calls that wait for it will run it
                            start_new_thread(self._keep_running, (task,))
                    return
        except DeviceFault as fault:
            context.device.fault = fault.status
            self.faults.append(fault.message)
            write(2, f"faultcuda: device fault: {fault.message}\n".encode())
        task.finished, task.after, task.turns = perf_counter(), (), None

    def _start(self, stream: Stream, task: Task) -> None:
        task.started = True
        if task.work.on_host:
            self._call_host(lambda: self._run_on_host(stream, task))
            return
        waits = False
        try:
            self._run(stream.context, task)
            waits = not task.finished
        except Unmodelled as error:
            self._unmodelled = str(error)
        finally:
            if not waits:
                self._finish(stream)

    def _run_on_host(self, stream: Stream, task: Task) -> None:
        try:
            (task.work.skip if stream.context.device.fault else task.work.run)(stream.context)
        finally:
            with LOCK:
                self._finish(stream)
                self.advance()
                LOCK.notify()

    def _finish(self, stream: Stream) -> None:
        task = stream.tasks.popleft()
        task.finished, task.after, task.turns = perf_counter(), (), None
        if not stream.tasks:
            del self.busy[stream]
