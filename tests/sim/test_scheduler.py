"""Under late streams, work runs when CUDA's rules force it and no sooner, and in the worst order that they allow."""

import random
from collections import defaultdict

import pytest
from calls import ok
from simulated import ANY, cu, rt

from faultcuda import _sim
from faultcuda._sim.conditions import late_streams
from faultcuda._sim.model.late import MOST_HELD
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.model.transfers import Fill

LEGACY, PER_THREAD = 1, 2
STEPS = 30


@pytest.fixture(autouse=True)
def hazards(_own_simulator):
    noted = []
    with late_streams(lambda description, *_: noted.append(description)):
        yield noted


def device_bytes(size):
    """Return an address, and a view that reads it with no CUDA call."""
    address = ok(rt.cudaMalloc(size))
    return address, Machine.current.memory.blocks[address].bytes


class Program:
    """Makes random calls, and works out from CUDA's rules which memsets each must follow."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.blocking = [PER_THREAD, *(int(ok(rt.cudaStreamCreate())) for _ in range(2))]
        self.streams = [LEGACY, *self.blocking, *(int(ok(rt.cudaStreamCreateWithFlags(1))) for _ in range(2))]
        self.queued = defaultdict(frozenset)  # for each stream, the memsets that its last work is or follows
        self.events = {}
        self.follows = {}

    def ahead_of(self, stream):
        others = self.blocking if stream == LEGACY else [LEGACY] if stream in self.blocking else []
        return self.queued[stream].union(*(self.queued[each] for each in others))

    def queue(self, number, address):
        """Queue a memset, perhaps with a wait before it and an event after it."""
        stream = self.random.choice(self.streams)
        self.follows[number] = self.ahead_of(stream)
        if self.events and self.random.random() < 0.3:
            event = self.random.choice(list(self.events))
            ok(rt.cudaStreamWaitEvent(stream, event, 0))
            self.follows[number] |= self.events[event]
        ok(rt.cudaMemsetAsync(address, number, 1, stream))
        self.queued[stream] = self.follows[number] | {number}
        if self.random.random() < 0.5:
            event = self.random.choice([int(ok(rt.cudaEventCreate())), *self.events])
            ok(rt.cudaEventRecord(event, stream))
            self.events[event] = self.queued[stream]

    def wait(self):
        """Wait for a stream or an event, and return the memsets that this forces."""
        target = self.random.choice([*self.streams, *self.events])
        ok((rt.cudaEventSynchronize if target in self.events else rt.cudaStreamSynchronize)(target))
        return self.events[target] if target in self.events else self.ahead_of(target)


@pytest.mark.parametrize("seed", range(20))
def test_exactly_what_is_forced_has_run_and_each_after_what_it_follows(seed, monkeypatch):
    program, (address, _), ran, forced, perform = Program(seed), device_bytes(STEPS), [], set(), Fill.perform
    monkeypatch.setattr(Fill, "perform", lambda self: (ran.append(self.pattern[0]), perform(self)))
    for number in range(STEPS):
        program.queue(number, address + number)
        if program.random.random() < 0.2:
            forced |= program.wait()
        assert set(ran) == forced
    ok(rt.cudaDeviceSynchronize())
    assert sorted(ran) == list(range(STEPS))
    assert all(program.follows[number] <= set(ran[:place]) for place, number in enumerate(ran))


@pytest.mark.parametrize("seed", range(40))
def test_of_two_writes_the_later_goes_first_unless_it_follows_the_earlier(seed, hazards):
    program, (address, cells) = Program(seed), device_bytes(STEPS + 1)
    earlier, later = sorted(program.random.sample(range(12), 2))
    for number in range(12):
        program.queue(number, address + (STEPS if number in (earlier, later) else number))
    program.wait()
    ok(rt.cudaDeviceSynchronize())
    is_ordered = earlier in program.follows[later]
    assert (cells[STEPS], bool(hazards)) == (later if is_ordered else earlier, not is_ordered)


def test_the_queue_is_finite():
    address, cells = device_bytes(MOST_HELD + 1)
    for offset in range(MOST_HELD + 1):
        ok(rt.cudaMemsetAsync(address + offset, 1, 1, 0))
    assert (cells[0], cells[MOST_HELD]) == (1, 0xCD)


def test_a_long_test_is_still_held_but_no_longer_examined(hazards, monkeypatch):
    monkeypatch.setattr("faultcuda._sim.model.late.MOST_EXAMINED", 10)
    (address, cells), stream = device_bytes(1), ok(rt.cudaStreamCreateWithFlags(1))
    for _ in range(10):
        ok(rt.cudaMemsetAsync(address, 0, 1, stream))
    ok(rt.cudaDeviceSynchronize())
    ok(rt.cudaMemsetAsync(address, 1, 1, stream))
    ok(rt.cudaMemsetAsync(address, 2, 1, 0))
    ok(rt.cudaStreamSynchronize(0))
    assert (cells[0], hazards) == (2, [])


@pytest.mark.parametrize(("order", "has_run"), [(1, False), (2, True)], ids=["in stream order", "during the call"])
def test_a_batch_reads_its_sources_when_it_says(order, has_run):
    (source, given), (target, cells), attributes = device_bytes(1), device_bytes(1), cu.CUmemcpyAttributes()
    given[0], attributes.srcAccessOrder = 7, cu.CUmemcpySrcAccessOrder(order)
    targets, sources = [cu.CUdeviceptr(target)], [cu.CUdeviceptr(source)]
    ok(cu.cuMemcpyBatchAsync(targets, sources, [1], 1, [attributes], [0], 1, ok(rt.cudaStreamCreate())))
    assert (cells[0] == 7) == has_run


def test_the_launches_of_a_graph_take_turns():
    (address, cells), (first, second) = device_bytes(2), (ok(rt.cudaStreamCreateWithFlags(1)) for _ in range(2))
    ok(rt.cudaStreamBeginCapture(first, rt.cudaStreamCaptureMode.cudaStreamCaptureModeGlobal))
    ok(rt.cudaMemsetAsync(address, 1, 1, first))
    graph = ok(rt.cudaGraphInstantiate(ok(rt.cudaStreamEndCapture(first)), 0))
    ok(rt.cudaMemsetAsync(address + 1, 2, 1, first))
    ok(rt.cudaGraphLaunch(graph, first))
    ok(rt.cudaGraphLaunch(graph, second))
    ok(rt.cudaStreamSynchronize(second))
    assert bytes(cells) == b"\1\2"


def test_a_stream_that_waits_for_a_value_gets_it_from_one_that_nobody_waits_for():
    (flag, cells), (first, second) = device_bytes(4), (ok(rt.cudaStreamCreateWithFlags(1)) for _ in range(2))
    cells[:] = bytes(4)
    ok(cu.cuStreamWaitValue32(first, flag, 1, 0))
    ok(cu.cuStreamWriteValue32(second, flag, 1, 0))
    ok(rt.cudaStreamSynchronize(first))
    assert cells[0] == 1


def test_a_synchronous_copy_between_devices_follows_the_work_of_both():
    _sim.start(devices=2)
    with late_streams(print):
        source, _ = device_bytes(1)
        ok(rt.cudaMemsetAsync(source, 7, 1, ok(rt.cudaStreamCreateWithFlags(1))))
        ok(rt.cudaSetDevice(1))
        target, cells = device_bytes(1)
        ok(rt.cudaMemcpyPeer(target, 1, source, 0, 1))
        assert cells[0] == 7


def test_a_copy_from_memory_that_a_stream_is_to_free_is_refused():
    freed, (target, _) = ok(rt.cudaMallocAsync(1, 0)), device_bytes(1)
    ok(rt.cudaFreeAsync(freed, 0))
    assert rt.cudaMemcpyAsync(target, freed, 1, ANY, 0)[0] == rt.cudaError_t.cudaErrorInvalidValue
