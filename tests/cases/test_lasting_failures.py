"""CUDA's runtime never loads a module again after it has failed to. On a GPU, `examples/cmake` meets this."""

import pytest

from faultcuda._judging.trial import _failure_lasts
from faultcuda._records import Call, Frame


@pytest.mark.parametrize(
    ("caller", "lasts"),
    [
        (Frame("/lib/libcudart.so.13", 0, "0x1376c", "libcudart.so.13", vendor=True), True),
        (Frame("/build/tests", 0, "libcudart_static_412a", "tests", vendor=True), True),
        (Frame("/src/modules.cpp", 7, "load", "tests"), False),
        (Frame("/site-packages/numba/cuda/driver.py", 7, "load", "numba.cuda.driver", vendor=True), False),
    ],
    ids=["shared runtime", "static runtime", "project", "package"],
)
def test_a_failed_load_lasts_only_if_the_runtime_made_it(caller, lasts):
    assert _failure_lasts(Call("cuLibraryLoadData", "create", (caller,), "", resource="library")) == lasts
