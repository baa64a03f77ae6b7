import pytest
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

from faultcuda import inject

kept = []


@pytest.fixture(scope="module")
def work():
    device = Device()
    device.set_current()
    stream = device.create_stream()
    program = Program('extern "C" __global__ void nothing() {}', "c++", ProgramOptions(arch=f"sm_{device.arch}"))
    kernel = program.compile("cubin").get_kernel("nothing")

    def work():
        buffer = device.allocate(256, stream=stream)
        launch(stream, LaunchConfig(grid=1, block=1), kernel)
        stream.sync()
        return buffer

    return work


def test_warms_the_pool(work):
    assert work().size == 256


@inject(malloc="oom")
def test_failed_allocation(work):
    with pytest.raises(Exception, match=r"(?i)OUT_OF_MEMORY|failed to allocate"):
        work()


def test_after_the_allocation(work):
    assert work().size == 256


@inject(launch="no_kernel_image", kernel="nothing")
def test_rejected_launch(work):
    with pytest.raises(Exception, match="NO_BINARY_FOR_GPU") as raised:
        work()
    assert raised.typename == "CUDAError"


def test_after_the_launch(work):
    assert work().size == 256


def test_leak(work, faultcuda):
    kept.append(work())
