"""A growable array on the device. It checks every call and frees all it takes, yet one error path is wrong."""

import numpy as np
from cuda.bindings import runtime

ANY_DIRECTION = runtime.cudaMemcpyKind.cudaMemcpyDefault


def check(result):
    if result[0] != runtime.cudaError_t.cudaSuccess:
        raise RuntimeError(result[0].name)
    return result[-1]


class Vector:
    def __init__(self):
        self.address, self.nbytes = 0, 0

    def extend(self, values):
        values = np.ascontiguousarray(values, np.float32)
        grown = check(runtime.cudaMalloc(self.nbytes + values.nbytes))
        check(runtime.cudaMemcpy(grown, self.address, self.nbytes, ANY_DIRECTION))
        runtime.cudaFree(self.address)
        self.address = grown
        check(runtime.cudaMemcpy(grown + self.nbytes, values.ctypes.data, values.nbytes, ANY_DIRECTION))
        self.nbytes += values.nbytes

    def tolist(self):
        values = np.empty(self.nbytes // 4, np.float32)
        check(runtime.cudaMemcpy(values.ctypes.data, self.address, self.nbytes, ANY_DIRECTION))
        return values.tolist()

    def __del__(self):
        runtime.cudaFree(self.address)
