"""The device's own faults, and mistakes that are undefined on a GPU."""

import threading

import pytest
from calls import ok
from simulated import cu, kernel, launch, on_host, ptx, rt

from faultcuda import _sim
from faultcuda._errors import Unmodelled


def freed(pointer):
    ok(rt.cudaFree(pointer))
    return pointer


@pytest.mark.parametrize(
    ("address", "status", "thread", "words"),
    [
        (lambda pointer: pointer, 700, 2, "0 bytes past the end of a block of 8 bytes"),
        (freed, 700, 0, "a block of 8 bytes that was freed"),
        (lambda pointer: pointer + 1, 716, 0, "misaligned"),
    ],
)
def test_a_bad_access_is_reported_and_surfaces_late(capfd, address, status, thread, words):
    function, pointer = kernel(), address(ok(rt.cudaMalloc(8)))
    ok(launch(function, pointer, threads=3 if status == 700 else 1))
    ok(rt.cudaMalloc(8))
    assert rt.cudaDeviceSynchronize()[0] == rt.cudaMalloc(8)[0] == status
    (message,) = _sim.faults()
    assert all(part in message for part in ("put", f"thread ({thread}, 0, 0)", hex(pointer + 4 * thread), words))
    assert message in capfd.readouterr().err


def test_the_simulator_can_recover_from_a_fault():
    function, pointer = kernel(), ok(rt.cudaMalloc(8))
    ok(launch(function, 0))
    assert rt.cudaDeviceSynchronize()[0] == 700
    _sim.recover()
    ok(rt.cudaGetLastError())
    ok(launch(function, pointer))
    ok(rt.cudaDeviceSynchronize())


def test_a_good_kernel_reports_nothing(capfd):
    ok(launch(kernel(), ok(rt.cudaMalloc(8)), threads=2))
    ok(rt.cudaDeviceSynchronize())
    assert (_sim.faults(), capfd.readouterr().err) == ([], "")


def test_a_kernel_that_is_not_modelled_is_loud_even_when_queued():
    function, pointer, gate = kernel(b"sample"), ok(rt.cudaMalloc(8)), threading.Event()
    with pytest.raises(Unmodelled, match="tex"):
        launch(function, pointer)
    on_host(0, lambda _: gate.wait(10))
    ok(launch(function, pointer))
    gate.set()
    with pytest.raises(Unmodelled, match="tex"):
        rt.cudaDeviceSynchronize()
    ok(rt.cudaDeviceSynchronize())
    assert not _sim.faults()


def test_handles_after_their_end_are_refused():
    stream, event, graph = ok(rt.cudaStreamCreate()), ok(rt.cudaEventCreate()), ok(rt.cudaGraphCreate(0))
    executable, module = ok(rt.cudaGraphInstantiate(graph, 0)), ok(cu.cuModuleLoadData(ptx()))
    function = ok(cu.cuModuleGetFunction(module, b"put"))
    for destroy, handle, status in (
        (rt.cudaStreamDestroy, stream, 400),
        (rt.cudaEventDestroy, event, 709),
        (rt.cudaGraphDestroy, graph, 1),
        (rt.cudaGraphExecDestroy, executable, 1),
        (cu.cuModuleUnload, module, 400),
    ):
        assert (destroy(handle)[0], destroy(handle)[0]) == (0, status)
    assert rt.cudaStreamQuery(stream)[0] == launch(function, 0)[0] == 400
    assert rt.cudaGraphLaunch(executable, 0)[0] == 1


def test_a_handle_of_another_kind_is_refused():
    assert rt.cudaStreamDestroy(int(ok(rt.cudaEventCreate())))[0] == 400
