import asyncio
import threading

import concurrency as lib
from basics import echo
from cuda.bindings.runtime import cudaFree, cudaMalloc
from numpy.testing import assert_array_equal

from faultcuda.raii import check


def test_clean__lock(data):
    assert_array_equal(lib.under_a_lock(data), data)


def test_unrecovered__lock_left_held(data):
    assert_array_equal(lib.keeps_the_lock_on_failure(data), data)


def test_hang__handler_takes_the_lock_again(data):
    assert_array_equal(lib.cleans_up_under_its_own_lock(data), data)


def test_clean__executor(data):
    assert_array_equal(lib.on_an_executor(data), data)


def test_swallowed__future_never_asked(data):
    assert_array_equal(lib.never_asks_the_future(data), data)


def test_swallowed__thread_dies(data):
    assert_array_equal(lib.on_a_thread_that_dies(data), data)


def test_clean__error_ends_the_test_s_own_thread(data):
    results = []
    thread = threading.Thread(target=lambda: results.append(echo(data)))
    thread.start()
    thread.join()
    assert len(results) == 1


def test_clean__the_test_s_own_thread_never_signals():
    def work():
        cudaFree(check(cudaMalloc(8)))
        done.set()

    done = threading.Event()
    threading.Thread(target=work).start()
    done.wait()


def test_clean__thread_local_workspace(data):
    assert_array_equal(lib.with_a_workspace_per_thread(data), data)


def test_clean__asyncio_to_thread(data):
    assert_array_equal(asyncio.run(lib.in_a_task_group(data, lib.off_the_loop)), data)


def test_clean__cancelled_sibling(data):
    assert_array_equal(asyncio.run(lib.in_a_task_group(data, lib.frees_when_cancelled)), data)


def test_leak__cancelled_sibling(data):
    assert_array_equal(asyncio.run(lib.in_a_task_group(data, lib.forgets_cancellation)), data)


def test_hang__future_never_resolved():
    assert asyncio.run(lib.awaits_a_callback_that_failed())
