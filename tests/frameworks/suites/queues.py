"""Two streams that are made at their first use. If the second cannot be made, it is missing for good."""

import cupy

STREAMS = {}


def streams():
    if not STREAMS:
        STREAMS["copies"] = cupy.cuda.Stream()
        STREAMS["kernels"] = cupy.cuda.Stream()
    return STREAMS["copies"], STREAMS["kernels"]
