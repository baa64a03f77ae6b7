"""Tests that each get a fresh interpreter."""

import atexit
import gc
import os
import threading
import unittest
import weakref

import gpulib as lib
import pytest
from gpulib import GpuError, check, rt

from faultcuda import inject
from faultcuda.raii import CommandEncoder, Stream

KEPT = []
PER_THREAD = threading.local()


@inject(malloc="oom", isolate=True)
def test_clean__in_another_process(data):
    with pytest.raises(GpuError):
        lib.scoped(data)


@inject(malloc="oom", isolate=True)
def test_crash__exits(data):
    lib.exits(data)


@inject(destroy="unloading", isolate=True)
def test_crash__aborts():
    if rt.cudaStreamDestroy(check(rt.cudaStreamCreate()))[0]:
        os.abort()


@inject(malloc="oom", isolate=True)
def test_hang__worker_never_answers(data):
    lib.on_worker(data, forward=False)


@inject(malloc="oom", isolate=True)
def test_clean__skips_itself():
    pytest.skip("not today")


class Unittest(unittest.TestCase):
    def setUp(self):
        self.stream = lib.QuietStream()

    @inject(destroy="unloading", isolate=True)
    def test_clean__owner_from_set_up(self):
        pass


@inject(init="no_device")
def test_clean__no_device(data):
    with pytest.raises(GpuError, match="NoDevice"):
        lib.scoped(data)


@inject(exit="unloading")
def test_clean__owners_of_every_lifetime():
    KEPT.append(Stream())
    PER_THREAD.stream = Stream()
    atexit.register(Stream().__exit__, None, None, None)
    CommandEncoder.current().synchronize()


@inject(exit="unloading")
def test_clean__destructor_that_needs_its_module_s_globals():
    lib.kept = lib.QuietStream()


@inject(exit="unloading")
def test_destructor_raised__globals_that_python_has_cleared():
    lib.kept = lib.QuietStream()
    gc.callbacks.append(lambda *_, module=lib: None)


@inject(exit="unloading")
def test_not_fired__no_use_of_cuda():
    pass


@inject(exit="unloading")
def test_destructor_raised__module_global():
    KEPT.append(lib.GuardedStream())


@inject(exit="unloading")
def test_destructor_raised__thread_local_of_the_main_thread():
    PER_THREAD.stream = lib.GuardedStream()


@inject(exit="unloading")
def test_destructor_raised__finalizer_at_exit():
    weakref.finalize(PER_THREAD, lambda handle: check(rt.cudaStreamDestroy(handle)), check(rt.cudaStreamCreate()))


@inject(exit="unloading")
def test_destructor_raised__atexit_handler():
    atexit.register(lambda handle: check(rt.cudaStreamDestroy(handle)), check(rt.cudaStreamCreate()))


def start_worker(wait, daemon):
    started = threading.Event()

    def work():
        PER_THREAD.stream = lib.GuardedStream()
        started.set()
        wait()

    threading.Thread(target=work, daemon=daemon).start()
    started.wait()


@inject(exit="unloading")
def test_destructor_raised__thread_that_ends_with_the_process():
    start_worker(threading.main_thread().join, daemon=False)


@inject(exit="unloading")
def test_destructor_raised__detached_worker_that_wakes_during_exit():
    woken = threading.Event()
    atexit.register(woken.set)
    start_worker(woken.wait, daemon=True)


@inject(exit="unloading")
def test_destructor_raised__thread_local_of_a_sleeping_worker():
    start_worker(threading.Event().wait, daemon=True)
