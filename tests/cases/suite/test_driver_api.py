import driver_api as lib
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture(scope="module")
def primary():
    with lib.primary_context():
        yield


@pytest.fixture(scope="module")
def private(primary):
    with lib.private_context() as context:
        yield context


pytestmark = pytest.mark.usefixtures("primary")


def test_clean__retained_again(data):
    assert_array_equal(lib.in_primary_context(data), data)


def test_clean__context_popped(private, data):
    assert_array_equal(lib.pops_in_finally(private, data), data)


def test_unrecovered__context_left_pushed(private, data):
    assert_array_equal(lib.pops_at_the_tail(private, data), data)


def test_clean__virtual_memory(data):
    assert_array_equal(lib.through_virtual_memory(data, release_early=True), data)


def test_leak__physical_memory_before_it_is_mapped(data):
    assert_array_equal(lib.through_virtual_memory(data, release_early=False), data)
