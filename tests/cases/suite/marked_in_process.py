"""Tests that choose their own faults, and run in pytest's process."""

import threading

import gpulib as lib
import lifetimes
import pytest
from basics import Buffer, allocate, echo
from gpulib import GpuError, check, rt
from numpy.testing import assert_array_equal

from faultcuda import inject

KEPT = []


def keep_a_buffer():
    KEPT.append(Buffer(64))


def fill_the_cache():
    def descend(depth):
        return descend(depth - 1) if depth else keep_a_buffer()

    descend(5)


def fails(function, *arguments):
    with pytest.raises(GpuError):
        function(*arguments)


@inject(launch="no_kernel_image")
def test_clean__scoped_buffer(data):
    fails(lib.scoped, data)


@inject(launch="no_kernel_image")
def test_leak__freed_at_the_tail(data):
    fails(lib.frees_at_the_tail, data)


def test_leak__in_a_block(data):
    with inject(copy="invalid_value"):
        fails(lib.frees_at_the_tail, data)


def test_leak__under_the_fixture_alone(faultcuda):
    keep_a_buffer()


def test_clean__cache_that_the_settings_name(faultcuda):
    fill_the_cache()


def test_clean__leak_of_the_test_s_own_is_a_warning(faultcuda):
    rt.cudaMalloc(64)


@pytest.mark.faultcuda_accept("Leak", reason="It is kept on purpose.")
def test_clean__accepted(faultcuda):
    keep_a_buffer()


@inject(copy="invalid_value")
def test_leak__on_another_thread(data):
    thread = threading.Thread(target=fails, args=(lib.frees_at_the_tail, data))
    thread.start()
    thread.join()


@inject(copy="invalid_value")
def test_clean__owner_that_only_the_exception_holds(data):
    with pytest.raises(GpuError) as caught:
        lifetimes.Finalized(data)
    assert "InvalidValue" in str(caught.value)


@pytest.fixture(scope="module")
def lasting():
    return Buffer(64)


@inject(malloc="oom")
def test_clean__wider_fixture(lasting, data):
    fails(echo, data)


@inject(destroy="unloading")
def test_clean__refused_release_is_no_leak(data):
    echo(data)


@inject(launch="illegal_address")
def test_clean__nothing_is_a_leak_after_a_sticky_error(data):
    fails(lib.frees_at_the_tail, data)


@inject(destroy="unloading")
def test_clean__quiet_destructor():
    lib.QuietStream()


@inject(destroy="unloading")
def test_destructor_raised__guarded_by_peek():
    lib.GuardedStream()


@pytest.fixture
def guarded():
    return lib.GuardedStream()


@inject(destroy="unloading")
def test_destructor_raised__owner_from_a_fixture(guarded):
    pass


@inject(destroy="unloading")
def test_destructor_raised__owner_in_a_cycle():
    stream = lib.GuardedStream()
    stream.itself = stream


@inject(malloc="oom")
def test_destructor_raised__half_built_object_that_the_exception_holds(data):
    with pytest.raises(GpuError) as caught:
        lifetimes.AssumesItWasBuilt(data)
    assert "MemoryAllocation" in str(caught.value)


@inject(malloc="oom", nth=2)
def test_invalid_release__freed_again_after_the_error(data):
    fails(lib.grows, data, False)


@inject(malloc="oom", nth=2)
def test_clean__forgotten_before_the_error(data):
    fails(lib.grows, data, True)


def test_invalid_release__pointer_into_a_block(faultcuda):
    pointer = allocate(256)
    rt.cudaFree(pointer + 8)
    check(rt.cudaFree(pointer))


def test_clean__freeing_null_twice(faultcuda):
    check(rt.cudaFree(0))
    check(rt.cudaFree(0))


@inject(malloc="oom", nth=9)
def test_not_fired__too_few_calls(data):
    echo(data)


@inject(launch="no_kernel_image", kernel="thrice")
def test_not_fired__no_such_kernel(data):
    lib.scoped(data)


def test_not_fired__in_a_block(data):
    with inject(host_malloc="oom"):
        echo(data)


def test_late_release__owner_in_a_cycle(faultcuda, data):
    lifetimes.in_a_cycle(data)


@inject(launch="no_kernel_image")
def test_swallowed__launch_unchecked(data):
    assert_array_equal(lib.launch_unchecked(data), 2 * data)


@inject(malloc="oom")
def test_wrong_error__unbound_pointer(data):
    lib.cleans_up_too_early(data)


@inject(launch="no_kernel_image")
def test_clean__capture_ended(data):
    lib.capture_stream()
    fails(lib.captured, data, True)


@inject(launch="no_kernel_image")
def test_unrecovered__capture_left_open(data):
    fails(lib.captured, data, False)
