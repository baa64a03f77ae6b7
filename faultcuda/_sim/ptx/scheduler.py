"""Decides which threads of a batch run next.

Threads at the same position form a group, and the group at the earliest position runs, so that threads which diverged
at a branch meet again after it. A group stops running when it waits at a barrier or spins on memory.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from faultcuda._catalog.status import LAUNCH_TIMEOUT
from faultcuda._errors import Unmodelled
from faultcuda._intercept.native import demangle
from faultcuda._sim.ptx.batch import Batch
from faultcuda._sim.ptx.body import Statement
from faultcuda._sim.ptx.errors import KernelFault, ThreadFault
from faultcuda._sim.ptx.registers import Operation, Register, Registers, RegisterStack
from faultcuda._sim.ptx.values import NdArray, broadcast, subset
from faultcuda._sim.sizes import WARP_SIZE

# Where threads are: the `order` of each segment that made a call, outermost first, and then of the next to run.
Position = tuple[int, ...]

_MAX_POLLING_ROUNDS = 64  # rounds for which a loop that polls memory may keep others waiting, even if it makes progress
_FREEING_THREADS = 2048  # the registers of fewer stay in the processor's cache, even if none is freed


# Returns the segment that a group runs after this one, or None if the group has stopped.
Terminator = Callable[["ThreadGroup", "Segment"], "Segment | None"]


def fall_through(group: ThreadGroup, segment: Segment) -> Segment:
    return segment.successors[0]


class Segment:
    """A straight run of decoded instructions, and the terminator that picks what follows.

    Compilers call this a basic block. Here a block is always a block of threads.
    """

    store_results: Callable[..., None]  # stores what the call that ends this segment returned

    def __init__(self, terminator: Terminator = fall_through, *successors: Segment) -> None:
        self.operations: list[Operation] = []
        self.statements: list[Statement] = []  # one for each operation
        self.registers_used: list[list[Register]] = []  # by each operation
        self.terminator = terminator
        self.terminator_registers: list[Register] = []
        self.terminator_statement: Statement | None = None  # None where it only falls through
        self.successors = list(successors)
        self.order = 0

    @cached_property
    def freeing_operations(self) -> list[Operation]:
        """The operations, each of which also frees the temporaries that it is the last to use.

        The next result then takes memory that is still in the processor's cache.
        """
        needed_later, backwards = set(self.terminator_registers), []
        for operation, used in zip(self.operations[::-1], self.registers_used[::-1], strict=True):
            dead = [register for register in used if not register.outlives_segment and register not in needed_later]
            backwards.append(partial(_run_and_free, operation, dead))
            needed_later.update(used)
        return list(reversed(backwards))


def _run_and_free(operation: Operation, dead: list[Register], registers: Registers) -> None:
    operation(registers)
    for register in dead:
        registers.pop(register, None)


class Rendezvous(NamedTuple):
    """An instruction that threads execute together, such as a barrier or a shuffle.

    Threads at different instructions can meet if those have the same `kind`.
    """

    kind: str
    # Takes the lanes that have arrived, and their inputs. Returns which can go on, and a function for their outputs.
    meet: Callable[[Batch, NdArray, list[NdArray]], tuple[NdArray, Callable[[], list[NdArray]]]]
    deliver: Callable[[Registers, list[NdArray]], None]


class _Arrival(NamedTuple):
    """Threads that are blocked at a rendezvous."""

    rendezvous: Rendezvous
    position: Position  # after the instruction
    lanes: NdArray
    inputs: list[NdArray]
    statement: Statement | None


class BatchScheduler:
    def __init__(self, batch: Batch, segments: list[Segment], entry: Segment, time_limit: float) -> None:
        self.batch = batch
        self.segments = segments
        self.registers = RegisterStack(batch)
        self.ready: dict[Position, list[NdArray]] = {(entry.order,): [batch.lanes]}
        self.earliest: Position | None = None
        self.blocked: list[_Arrival] = []
        self.spinning: deque[tuple[Position, NdArray]] = deque()
        self.rounds = self.polls = self.idle_turns = 0
        self.last_round: dict[int, int] = {}  # how many threads last went round each loop
        self._time_limit = time_limit
        self._seconds_without_exit = self._checked_at = 0.0
        self._running_at_check = 0

    def run(self) -> Iterator[None]:
        """Run the batch to its end. Yields whenever all that is left of it seems to wait for another batch."""
        while self.batch.running:
            if not self.ready and self.batch.barriers_may_open:
                self._open_barriers()
            if self.ready:
                position = min(self.ready)
                parts = self.ready.pop(position)
                lanes = parts[0] if len(parts) == 1 else self._merged(parts)
            elif self.spinning:
                self.idle_turns += 1
                if self.idle_turns > _MAX_POLLING_ROUNDS + 2 * len(self.spinning):
                    self.idle_turns = 0
                    yield
                position, lanes = self.spinning.popleft()
            else:
                stuck = self.blocked[0]
                what = "deadlock: it waits for threads that wait elsewhere"
                raise self._kernel_fault(ThreadFault(LAUNCH_TIMEOUT, what, stuck.lanes.item(0)), stuck.statement)
            self.earliest = min(self.ready, default=None)
            self._execute(ThreadGroup(self, position[:-1], lanes), self.segments[position[-1]])

    def _merged(self, parts: list[NdArray]) -> NdArray:
        if sum(map(len, parts)) == self.batch.size:
            return self.batch.lanes
        return np.sort(np.concatenate(parts), kind="stable")

    def _execute(self, group: ThreadGroup, segment: Segment) -> None:
        """Run a group from a segment on, until it stops or an earlier group is ready."""
        operation, is_large = None, len(group.lanes) >= _FREEING_THREADS
        try:
            while True:
                registers = group.registers
                operations = segment.freeing_operations if is_large else segment.operations
                for operation in operations:
                    operation(registers)
                operation = None
                following = segment.terminator(group, segment)
                if following is None:
                    return
                if self.earliest and (*group.calls, following.order) >= self.earliest:
                    group.queue_parts([(following, group.lanes)])
                    return
                segment = following
        except (ThreadFault, Unmodelled) as problem:
            statement = segment.statements[operations.index(operation)] if operation else segment.terminator_statement
            if isinstance(problem, ThreadFault):
                raise self._kernel_fault(problem, statement) from None
            raise Unmodelled(f"kernel {self.batch.launch.kernel.name}: {problem}") from None

    def _open_barriers(self) -> None:
        """Make ready the blocked threads whose partners have all arrived or exited."""
        arrivals, self.blocked, self.batch.barriers_may_open = self.blocked, [], False
        for kind in dict.fromkeys(arrival.rendezvous.kind for arrival in arrivals):
            self._meet([arrival for arrival in arrivals if arrival.rendezvous.kind == kind])

    def _meet(self, arrivals: list[_Arrival]) -> None:
        """Complete one kind of rendezvous for the threads that can pass it, and block the rest again."""
        lanes = np.concatenate([arrival.lanes for arrival in arrivals])
        order = lanes.argsort(kind="stable")
        lanes = lanes[order]
        columns = zip(*([broadcast(value, len(each.lanes)) for value in each.inputs] for each in arrivals), strict=True)
        inputs = [np.concatenate(column)[order] for column in columns]
        passing, complete = arrivals[0].rendezvous.meet(self.batch, lanes, inputs)
        outputs, passing = complete(), broadcast(passing, len(lanes))
        for arrival in arrivals:
            places: NdArray = lanes.searchsorted(arrival.lanes)
            passes = passing[places]
            if passes.any():
                registers = self.registers.view(len(arrival.position) - 1, arrival.lanes[passes])
                arrival.rendezvous.deliver(registers, [subset(output, places[passes]) for output in outputs])
                registers.save()
                self.ready.setdefault(arrival.position, []).append(arrival.lanes[passes])
            if not passes.all():
                remaining = [subset(value, ~passes) for value in arrival.inputs]
                self.blocked.append(arrival._replace(lanes=arrival.lanes[~passes], inputs=remaining))

    def count_round(self, lanes: NdArray) -> None:
        """Count a loop's round or a call. Raise ThreadFault if no thread has exited within the time limit."""
        self.rounds += 1
        if self.rounds % 16:
            return
        now = self.batch.launch.clock()
        self._seconds_without_exit = (
            self._seconds_without_exit + now - self._checked_at if self._running_at_check == self.batch.running else 0.0
        )
        self._checked_at, self._running_at_check = now, self.batch.running
        if self._seconds_without_exit > self._time_limit:
            what = f"stopped as endless: no thread finished in the simulator's limit of {self._time_limit:g} s"
            raise ThreadFault(LAUNCH_TIMEOUT, what, lanes.item(0))

    def _kernel_fault(self, fault: ThreadFault, statement: Statement | None) -> KernelFault:
        """Return the fault with its kernel, thread, instruction and source line."""
        kernel = self.batch.launch.kernel
        block, thread = self.batch.coordinates_of(fault.lane)
        message = f"kernel {demangle(kernel.name.encode())}, block {block}, thread {thread}: {fault}"
        if statement:
            message += f", in `{statement}`"
            file, line = statement.source.split() or ("", "")
            if file in kernel.module.files:
                message += f" at {kernel.module.files[file]}:{line}"
        return KernelFault(fault.code, message, fault.address)


class ThreadGroup:
    """The threads that are running together.

    A method that returns the next segment returns None if the group has stopped, and its threads are queued or blocked.
    """

    def __init__(self, scheduler: BatchScheduler, calls: Position, lanes: NdArray) -> None:
        self.scheduler = scheduler
        self.batch = scheduler.batch
        self.calls = calls
        self.lanes = lanes
        self._register_stack = scheduler.registers
        self.registers = self._register_stack.view(len(calls), lanes)
        self._callers: list[Registers] = []  # of the calls that this group made itself

    def _save(self) -> None:
        for registers in (*self._callers, self.registers):
            registers.save()

    def queue_parts(self, parts: list[tuple[Segment, NdArray]]) -> None:
        """Stop the group, and queue each part of its lanes at its own segment."""
        self._save()
        for segment, lanes in parts:
            self.scheduler.ready.setdefault((*self.calls, segment.order), []).append(lanes)

    def branch(self, condition: NdArray, taken: Segment, otherwise: Segment) -> Segment | None:
        """Return the segment that all the threads go to. If they disagree, queue both parts."""
        count = np.count_nonzero(condition)
        if count == len(condition):
            return taken
        if count == 0:
            return otherwise
        self.queue_parts([(taken, self.lanes[condition]), (otherwise, self.lanes[~condition])])
        return None

    def split_by(self, choice: NdArray) -> Iterator[tuple[int, ThreadGroup]]:
        """Yield each value of `choice`, with a group of the threads that have it. The caller must queue each."""
        self._save()
        choice = broadcast(choice, len(self.lanes))
        for value in sorted(set(choice.tolist())):
            yield value, ThreadGroup(self.scheduler, self.calls, self.lanes[choice == value])

    def enter(self, call: Segment) -> None:
        """Begin the call that ends this segment, and switch to the callee's registers."""
        self.scheduler.count_round(self.lanes)
        self._callers.append(self.registers)
        self.calls += (call.order,)
        self.registers = self._register_stack.view(len(self.calls), self.lanes)

    def leave(self) -> Segment:
        """Switch back to the caller's registers, and return the segment that made the call."""
        call, self.calls = self.calls[-1], self.calls[:-1]
        self.registers = (
            self._callers.pop() if self._callers else self._register_stack.view(len(self.calls), self.lanes)
        )
        return self.scheduler.segments[call]

    def exit(self) -> None:
        self.batch.finish(self.lanes)
        self.scheduler.idle_turns = 0

    def meet(self, rendezvous: Rendezvous, inputs: list[NdArray], segment: Segment) -> Segment | None:
        """Complete a rendezvous at once if every partner is in this group. Otherwise block the group."""
        following = segment.successors[0]
        passing, complete = rendezvous.meet(self.batch, self.lanes, inputs)
        if np.count_nonzero(passing) == len(passing):
            rendezvous.deliver(self.registers, complete())
            return following
        self._save()
        position = (*self.calls, following.order)
        self.scheduler.blocked.append(_Arrival(rendezvous, position, self.lanes, inputs, segment.terminator_statement))
        self.batch.barriers_may_open = True
        return None

    def repeat(self, header: Segment, one_warp: Segment) -> Segment | None:
        """Go round a loop again, unless the group seems to wait for another thread.

        A group whose threads compete for one word goes to `one_warp` instead.
        """
        scheduler, batch = self.scheduler, self.batch
        scheduler.count_round(self.lanes)
        if not batch.polled:
            return header
        before = scheduler.last_round.get(header.order, 0)
        stalled = not batch.memory_changed and before == len(self.lanes)
        retrying = batch.word_contended and (stalled or before > len(self.lanes))  # and not just counting rounds
        batch.polled = batch.memory_changed = batch.word_contended = False
        scheduler.last_round[header.order] = len(self.lanes)
        scheduler.polls += 1
        if retrying:
            return one_warp
        if stalled or scheduler.polls > _MAX_POLLING_ROUNDS:
            scheduler.polls = 0
            del scheduler.last_round[header.order]
            self._save()
            scheduler.spinning.append(((*self.calls, header.order), self.lanes))
            return None
        return header

    def run_one_warp(self, one_warp: Segment, header: Segment) -> Segment | None:
        """Send one warp round the loop, and queue the rest.

        Only one thread can win a contended word, so running all of them each round would take quadratic time.
        """
        self.scheduler.polls = 0
        self.scheduler.last_round.pop(header.order, None)
        warp_slots = self.batch.warp_slots[self.lanes[:WARP_SIZE]]
        count = np.count_nonzero(warp_slots // WARP_SIZE == warp_slots[0] // WARP_SIZE)
        if count == len(self.lanes):
            return header
        self.queue_parts([(header, self.lanes[:count]), (one_warp, self.lanes[count:])])
        return None
