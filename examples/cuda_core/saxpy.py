"""A small library over cuda.core."""

from contextlib import ExitStack, closing

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

SOURCE = """
template <typename T>
__global__ void saxpy(T a, const T *x, T *y, size_t count) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}
"""


class Saxpy:
    def __init__(self):
        self.device = Device()
        self.device.set_current()
        program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{self.device.arch}"))
        self.kernel = program.compile("cubin", name_expressions=["saxpy<float>"]).get_kernel("saxpy<float>")

    def __call__(self, a, x, y, as_graph=False):
        with ExitStack() as stack:
            stream = stack.enter_context(closing(self.device.create_stream()))
            staging = [stack.enter_context(closing(LegacyPinnedMemoryResource().allocate(x.nbytes))) for _ in "xy"]
            buffers = [stack.enter_context(closing(self.device.allocate(x.nbytes, stream=stream))) for _ in "xy"]
            for values, pinned, buffer in zip([x, y], staging, buffers, strict=True):
                np.from_dlpack(pinned).view(np.float32)[:] = values
                buffer.copy_from(pinned, stream=stream)
            work = (
                LaunchConfig(grid=-(-x.size // 128), block=128),
                self.kernel,
                np.float32(a),
                *buffers,
                np.uint64(x.size),
            )
            if as_graph:
                builder = stack.enter_context(closing(self.device.create_graph_builder())).begin_building()
                launch(builder, *work)
                stack.enter_context(closing(builder.end_building().complete())).launch(stream)
            else:
                launch(stream, *work)
            buffers[1].copy_to(staging[1], stream=stream)
            stream.sync()
            return np.from_dlpack(staging[1]).view(np.float32).copy()
