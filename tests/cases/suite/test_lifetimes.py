import weakref

import lifetimes as lib
import numpy as np
from numpy.testing import assert_array_equal


def test_clean__weakref_finalizer(data):
    assert_array_equal(lib.Finalized(data).read(), data)


def test_destructor_raised__checked_weakref_finalizer(data):
    assert_array_equal(lib.Finalized(data, lib.checked_free).read(), data)


def test_leak__finalizer_registered_too_late(data):
    assert_array_equal(lib.FinalizedTooLate(data).read(), data)


def test_destructor_raised__half_built_object(data):
    assert_array_equal(lib.AssumesItWasBuilt(data).read(), data)


def test_clean__owner_in_a_cycle(data):
    assert_array_equal(lib.in_a_cycle(data), data)


def test_invalid_release__handler_and_destructor_both_free(data):
    assert_array_equal(lib.frees_what_its_owner_will(data), data)


def test_clean__finalizer_that_raises_without_any_fault(data):
    weakref.finalize(data.copy(), int, "no number")
    assert_array_equal(lib.Finalized(data).read(), data)


def test_clean__generator(data):
    assert_array_equal(np.concatenate(list(lib.chunks(data))), data)


def test_clean__abandoned_generator(data):
    chunks = lib.chunks(data)
    assert_array_equal(next(chunks), data[:8])


def test_destructor_raised__abandoned_generator_with_a_checked_free(data):
    assert_array_equal(next(lib.chunks(data, lib.checked_free)), data[:8])


def test_leak__generator_frees_at_the_tail(data):
    assert_array_equal(np.concatenate(list(lib.chunks_freed_at_the_tail(data))), data)


def test_clean__checked_exit(data):
    assert_array_equal(lib.echo_in(lib.Session(), data), data)


def test_leak__enter_fails_halfway(data):
    assert_array_equal(lib.echo_in(lib.HalfEnteredSession(), data), data)


def test_swallowed__exit_returns_the_status(data):
    assert_array_equal(lib.echo_in(lib.ForgivingSession(), data), data)


def test_clean__optional_pinning(data):
    assert_array_equal(lib.registers_if_it_can(data), data)
