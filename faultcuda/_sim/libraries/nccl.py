"""NCCL among the devices of one process. Each rank's part is work in its own stream, which waits for the others."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from faultcuda._catalog import KINDS
from faultcuda._sim.host import Thread
from faultcuda._sim.libraries import handles
from faultcuda._sim.libraries.calls import LibraryCall, Refusal, routine
from faultcuda._sim.libraries.handles import Handle
from faultcuda._sim.libraries.operands import Operand, Routine
from faultcuda._sim.libraries.precisions import Array, precision, widened
from faultcuda._sim.model.lock import LOCK
from faultcuda._sim.model.objects import Context, Object, SimulatedGpu
from faultcuda._sim.model.work import DeviceFault
from faultcuda._sim.status import ILLEGAL_ADDRESS
from faultcuda._sim.table import MODELLED

_TYPES = [
    "int8",
    "uint8",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
    "bfloat16",
    "e4m3",
    "e5m2",
]
_REDUCTIONS: list[Callable[..., Array]] = [np.sum, np.prod, np.max, np.min, np.mean]
_BLOCKING = 4  # Which `int` of an ncclConfig_t.
_SECONDS_FOR_RANKS = 5
"""Ranks that have not come by then are taken to be in other processes."""


class Message(NamedTuple):
    description: str
    """What the ranks have to agree on."""
    data: Array


class Clique(Object):
    """The ranks that share an id."""

    def __init__(self) -> None:
        super().__init__()
        self.devices: dict[int, SimulatedGpu] = {}
        """By rank."""
        self.messages: dict[tuple[int, int, bool, int], deque[Message]] = defaultdict(deque)
        """By the sender, the receiver, whether they are of a collective, and the number of the operation."""


class Communicator(Handle):
    is_aborted = False

    def __init__(self, clique: Clique, size: int, rank: int, context: Context) -> None:
        super().__init__(KINDS["NCCL_communicator"])
        self.clique, self.size, self.rank, self.context = clique, size, rank, context
        self._deadline = monotonic() + _SECONDS_FOR_RANKS
        self.operations: Counter[object] = Counter()
        """NCCL pairs them in the order of their issue, whichever stream gets to its own first."""
        clique.devices[rank] = context.device

    def is_complete(self, call: LibraryCall) -> bool:
        devices = self.clique.devices
        call.require(len(set(devices.values())) == len(devices), error="invalid_usage")
        if len(devices) < self.size and monotonic() > self._deadline:
            raise call.unmodelled("among several processes")
        return len(devices) == self.size


@dataclass
class Group:
    depth: int = 0
    refusal: Refusal | None = None
    deferred: list[tuple[bool, Callable[[], None]]] = field(default_factory=list)
    """Each step, after whether it waits for other ranks."""


_groups: WeakKeyDictionary[Thread, Group] = WeakKeyDictionary()


class Exchange(Routine):
    """It sends a copy of its source to some ranks, and then computes its target from what others have sent."""

    can_block = True
    noun = "collective"

    def __init__(
        self, call: LibraryCall, description: str, receivers: list[int], senders: list[int], *parts: Any
    ) -> None:
        combine, *operands = parts
        super().__init__(call.name, call.cuda.machine.memory, combine, operands)
        self._communicator = communicator = call.get(Communicator, "comm")
        self._description, rank, is_collective = description, communicator.rank, "peer" not in call.arguments
        series = None if is_collective else (call.name, call.peer)
        communicator.operations[series] += 1
        self._outboxes = [(rank, each, is_collective, communicator.operations[series]) for each in receivers]
        self._inboxes = [(each, rank, is_collective, communicator.operations[series]) for each in senders]

    def run(self, context: Context) -> None:
        for _ in self.turns(context):
            LOCK.wait(0.001)

    def turns(self, context: Context) -> Iterator[None]:
        (source, target), messages = self.arguments, self._communicator.clique.messages
        if self._outboxes:
            sent = Message(self._description, self.call_with_arrays(np.copy, [source], context, 0))
            for outbox in self._outboxes:
                messages[outbox].append(sent)
        while not all(map(messages.get, self._inboxes)):
            if self._communicator.is_aborted:
                return
            yield
        received = [messages[inbox].popleft() for inbox in self._inboxes]
        for inbox, message in zip(self._inboxes, received, strict=True):
            if not messages[inbox]:
                del messages[inbox]
            if message.description != self._description:  # On a GPU that hangs, or gives wrong numbers.
                ranks = f"rank {inbox[0]} issued {message.description}, and rank {inbox[1]} {self._description}"
                raise DeviceFault(ILLEGAL_ADDRESS, f"NCCL's ranks disagree: {ranks}")
        if received:
            with np.errstate(all="ignore"):
                parts = np.array([each.data for each in received])
                self.call_with_arrays(partial(self._store, parts), [target], context, 0)

    def _store(self, received: Array, target: Array) -> None:
        target[...] = self.compute(received).ravel()


def _in_group(call: LibraryCall, plan: Callable[[], tuple[bool, Callable[[], None]]]) -> None:
    """Take a step at once, or else when the thread's group ends. A refusal fails that group too."""
    group = _groups.setdefault(call.cuda.thread, Group())
    try:
        step = plan()
    except Refusal as refusal:
        group.refusal = refusal if group.depth else None
        raise
    if group.depth:
        group.deferred.append(step)
    else:
        step[1]()


@routine("ncclGroupStart")
def _start_group(call: LibraryCall) -> None:
    _groups.setdefault(call.cuda.thread, Group()).depth += 1


@routine("ncclGroupEnd")
def _end_group(call: LibraryCall) -> None:
    group = _groups.get(call.cuda.thread, Group())
    call.require(group.depth, error="invalid_usage")
    group.depth -= 1
    if not group.depth:
        del _groups[call.cuda.thread]
        if group.refusal:
            raise group.refusal
        for _, step in sorted(group.deferred, key=lambda each: each[0]):
            step()


# Communicators.


@routine("ncclGetUniqueId")
def _make_id(call: LibraryCall) -> None:
    clique = Clique()
    clique.handle = os.getpid() << 40 | clique.serial  # So that another process does not take it for one of its own.
    call.write("uniqueid", call.cuda.machine.add(clique).handle.to_bytes(128, "little"))


@routine("ncclCommInitRank(Config)?")
def _join(call: LibraryCall) -> None:
    def await_the_others() -> None:
        while not communicator.is_complete(call):
            LOCK.wait(0.005)

    call.require(0 <= call.rank < call.nranks)
    known = call.cuda.machine.objects.get(call.commid)
    clique = known if isinstance(known, Clique) else Clique()
    handles.create(call, communicator := Communicator(clique, call.nranks, call.rank, call.cuda.context))
    if not call.arguments.get("config") or call.read("config", (5,), precision("int32"))[_BLOCKING]:
        _in_group(call, lambda: (True, await_the_others))


@routine("ncclCommInitAll")
def _join_all(call: LibraryCall) -> None:
    machine, clique = call.cuda.machine, Clique()
    call.require(call.comm and call.ndev >= 0)
    ordinals = call.read("devlist", (call.ndev,)).tolist() if call.devlist else list(range(call.ndev))
    call.require(all(0 <= each < len(machine.devices) for each in ordinals))
    call.require(len(set(ordinals)) == call.ndev, error="invalid_usage")
    contexts = (machine.devices[each].primary_for_runtime() for each in ordinals)
    made = [machine.add(Communicator(clique, call.ndev, rank, context)) for rank, context in enumerate(contexts)]
    call.write("comm", [each.handle for each in made], precision("uint64"))


@routine("ncclComm(?P<ending>Abort|Destroy)")
def _destroy(call: LibraryCall, ending: str) -> None:
    if call.comm:
        call.get(Communicator, "comm").is_aborted = ending == "Abort"
        handles.destroy(call)


@routine("ncclComm(?P<fact>Count|CuDevice|UserRank|GetAsyncError|Finalize)")
def _tell(call: LibraryCall, fact: str) -> None:
    communicator = call.get(Communicator, "comm")
    facts = {"Count": communicator.size, "CuDevice": communicator.context.device.ordinal, "UserRank": communicator.rank}
    state = 0 if communicator.is_complete(call) else call.library.errors.in_progress
    for output in list(call.arguments)[1:]:
        call.write(output, facts.get(fact, state))


@routine("ncclMemAlloc")
def _allocate(call: LibraryCall) -> None:
    call.write("ptr", MODELLED["cudaMalloc"].implementation(call.cuda, call.size), precision("uint64"))


@routine("ncclMemFree")
def _free(call: LibraryCall) -> None:
    MODELLED["cudaFree"].implementation(call.cuda, call.ptr)


# Collectives.


def _plan(call: LibraryCall, name: str) -> tuple[bool, Callable[[], None]]:
    communicator, given = call.get(Communicator, "comm"), call.arguments
    size, rank, other = communicator.size, communicator.rank, given.get("root", given.get("peer", 0))
    call.require(0 <= other < size and 0 <= call.datatype < len(_TYPES) and 0 <= given.get("op", 0) < len(_REDUCTIONS))
    count = next(value for parameter, value in given.items() if parameter.endswith("count"))
    name, kind = name.replace("Bcast", "Broadcast"), precision(_TYPES[call.datatype])
    if "op" in given:
        description = f"{name} {_REDUCTIONS[call.op].__name__} of {count} {_TYPES[call.datatype]}"
    else:  # What is only moved is bytes.
        count, kind = count * kind.stored.itemsize, precision("uint8")
        description = f"{'a message' if 'peer' in given else name} of {count} bytes"
    description += f" with the root {other}" * ("root" in given)

    def reduce(received: Array) -> Array:
        return np.asarray(_REDUCTIONS[call.op](widened(received) if received.dtype.kind == "f" else received, axis=0))

    def own_part(received: Array) -> Array:
        return np.asarray(received[..., rank * count : (rank + 1) * count])

    everyone = list(range(size))
    if_root = everyone if rank == other else []
    # To whom it sends, from whom it receives, the lengths of its source and its target, and how it combines.
    receivers, senders, sent, received, combine = {
        "AllReduce": (everyone, everyone, 1, 1, reduce),
        "Reduce": ([other], if_root, 1, 1, reduce),
        "ReduceScatter": (everyone, everyone, size, 1, lambda parts: reduce(own_part(parts))),
        "Broadcast": (if_root, [other], 1, 1, np.ravel),
        "AllGather": (everyone, everyone, 1, size, np.ravel),
        "Gather": ([other], if_root, 1, size, np.ravel),
        "Scatter": (if_root, [other], size, 1, own_part),
        "AlltoAll": (everyone, everyone, size, size, own_part),
        "Send": ([other], [], 1, 0, np.ravel),
        "Recv": ([], [other], 0, 1, np.ravel),
    }[name]
    source, target = (
        Operand(each, given.get(each, given.get("buff", 0)), kind, (length * count,), (1,), each == "recvbuff")
        for each, length in (("sendbuff", sent * bool(receivers)), ("recvbuff", received * bool(senders)))
    )
    call.cuda.thread.contexts.append(communicator.context)  # Stream 0 is that of the communicator's device.
    try:
        stream = call.cuda.stream_for_work(call.stream)
    finally:
        call.cuda.thread.contexts.pop()
    call.require(stream.context.device is communicator.context.device, error="unhandled_cuda_error")

    def issue() -> None:
        if count or "peer" in given:  # NCCL drops an empty collective.
            call.cuda.submit(stream, Exchange(call, description, receivers, senders, combine, source, target))

    return name != "Send", issue


@routine("nccl(?P<name>AllReduce|Reduce|ReduceScatter|Broadcast|Bcast|AllGather|Gather|Scatter|AlltoAll|Send|Recv)")
def _exchange(call: LibraryCall, name: str) -> None:
    _in_group(call, partial(_plan, call, name))
