import jax
import numpy as np
import pytest

from faultcuda import inject

double = jax.jit(lambda values: values * 2)


def total():
    return np.asarray(double(np.ones(1024, "f4"))).sum()


def test_warms_the_pool():
    assert total() == 2048


@inject(malloc="oom", times="always")
def test_failed_allocation():
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="RESOURCE_EXHAUSTED"):
        total()


def test_after_the_allocation():
    assert total() == 2048


# The family also has host functions, which JAX launches from other threads.
@inject(launch="no_kernel_image", kernel="*")
def test_rejected_launch():
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="NO_BINARY_FOR_GPU"):
        total()


def test_after_the_launch():
    assert total() == 2048
