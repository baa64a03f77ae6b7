"""What the wrappers ask of CUDA."""

import numpy as np
import pytest

import faultcuda_kernels as kernels
from faultcuda import inject
from faultcuda.raii import CommandEncoder, LaunchError

MATRIX = np.arange(12.0).reshape(3, 4)
BAD_INPUT = [
    (IndexError, "index 3 is out of range for axis 0", kernels.gather, MATRIX, [[0, 3]]),
    (IndexError, "index -5 is out of range for axis 1", kernels.scatter, MATRIX, [[0], [-5]], 0),
    (IndexError, "out of range", kernels.gather, MATRIX, [np.array([2**64 - 1], np.uint64)]),
    (IndexError, "out of range", kernels.gather, np.empty(0), [[0]]),
    (IndexError, "too many", kernels.gather, MATRIX, [[0], [0], [0]]),
    (IndexError, "list of integers", kernels.gather, MATRIX, [[0.5]]),
    (IndexError, "list of integers", kernels.gather, MATRIX, [[True, False, True]]),
    (IndexError, "list of integers", kernels.gather, MATRIX, [0, 1]),
    (ValueError, "broadcast", kernels.scatter, MATRIX, [[0, 1]], np.ones(3)),
    (ValueError, "broadcast", kernels.add, MATRIX, np.ones(3)),
    (ValueError, "repeated axis", kernels.permute, MATRIX, (0, 0)),
    (ValueError, "out of bounds", kernels.sum, MATRIX, 2),
    (ValueError, "repeated axis", kernels.max, MATRIX, (1, -1)),
    (ValueError, "empty axis", kernels.min, np.empty((2, 0)), 1),
    (ValueError, "two dimensions", kernels.trace, np.ones(3)),
    (TypeError, "float16 is not supported", kernels.add, MATRIX, np.float16(1)),
    (TypeError, "int8 is not supported", kernels.sum, np.ones(3, np.int8)),
    (TypeError, ">f8 is not supported", kernels.permute, MATRIX.astype(">f8")),
    (TypeError, "object is not supported", kernels.gather, [None], [[0]]),
    (TypeError, "is not supported", kernels.scatter, MATRIX, [[0]], "1"),
    (TypeError, "boolean subtract", kernels.subtract, [True], [False]),
    (TypeError, "remainder", kernels.modulo, MATRIX, 1j),
]


@pytest.mark.parametrize("row", BAD_INPUT, ids=lambda row: f"{row[2].__name__}: {row[1]}")
def test_bad_input_raises_before_any_call(row, faultcuda):
    error, message, wrapper, *arguments = row
    with pytest.raises(error, match=message):
        wrapper(*arguments)
    assert faultcuda.calls == []


def test_gather_frees_its_four_temporaries_when_rejected(faultcuda):
    with inject(launch="no_kernel_image", kernel="gather*"), pytest.raises(LaunchError) as caught:
        kernels.gather(MATRIX.T, [[1]])
    functions = [call.function for call in faultcuda.calls]
    assert (functions.count("cudaMalloc"), functions.count("cudaFree")) == (4, 4)
    assert caught.value.kernel == "gather<u64>"
    assert "_indexing.py:" in caught.value.site


def test_an_instantiation_is_loaded_once_and_runs_as_a_graph(faultcuda):
    kernels.permute(MATRIX)
    before = len(faultcuda.calls)
    with CommandEncoder() as encoder:
        kernels.permute(MATRIX.astype(np.int64), encoder=encoder)
    functions = [call.function for call in faultcuda.calls[before:]]
    assert "cuModuleLoadData" not in functions
    assert "cudaGraphLaunch" in functions
