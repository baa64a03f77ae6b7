import numpy as np
import pytest
from nvmath.bindings import cublas, cufft

from faultcuda import inject
from faultcuda.raii import DeviceBuffer


def test_it_raises_its_own_error_and_then_works():
    handle, factor = cublas.create(), np.full(1, 3, "f4")
    with DeviceBuffer.from_array(np.ones(2, "f4")) as x, inject(cublasSscal="execution_failed"):
        with pytest.raises(cublas.cuBLASError, match="EXECUTION_FAILED"):
            cublas.sscal(handle, 2, factor.ctypes.data, x.handle, 1)
        cublas.sscal(handle, 2, factor.ctypes.data, x.handle, 1)
        assert x.download().tolist() == [3, 3]
    cublas.destroy(handle)


def test_its_plans_are_in_the_ledger(faultcuda):
    plan = cufft.create()
    assert [call.resource for call in faultcuda.live] == ["cuFFT_plan"]
    cufft.destroy(plan)
