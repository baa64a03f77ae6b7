"""Where each table comes from, and what its headers say only in prose."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from . import Declarator
from .directions import cuda_direction


@dataclass(frozen=True)
class Source:
    library: str
    wheels: Mapping[int, Sequence[str]]
    """By major version of CUDA, the wheels that hold the headers and those that they include."""
    headers: Sequence[str]
    functions: str
    """A pattern for the names of its functions."""
    notes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The errors that each of the documentation's standard notes adds to a function's own."""
    direction: Callable[[str, Declarator], str] = lambda function, parameter: ""
    """Takes a function's name and a parameter. Gives the words that `Declarator.parse` expects first."""
    installed: Sequence[str] = ()
    """Further distributions with headers. They are large, so they are read from the environment and not fetched."""


_TOOLKIT = {
    12: ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-profiler-api-cu12==12.9.79"],
    13: ["nvidia-cuda-runtime==13.5.76", "nvidia-cuda-profiler-api==13.5.76"],
}


def _library(name: str, distributions: str, headers: str) -> Source:
    """pyproject.toml's group `libraries` has the versions."""
    installed = [*distributions.split(), "nvidia-cuda-runtime"]
    return Source(name, {13: ()}, headers.split(), rf"{name}[A-Z]\w+", installed=installed)


SOURCES = [
    Source(
        "driver",
        _TOOLKIT,
        ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaVDPAU.h", "cudaProfiler.h"],
        r"cu[A-Z]\w+",
        # An earlier launch's error may surface here. An illegal address stands for them all.
        {"notefnerr": ["CUDA_ERROR_ILLEGAL_ADDRESS"]},
        cuda_direction,
    ),
    Source(
        "runtime",
        _TOOLKIT,
        [f"cuda_{part}.h" for part in ("runtime_api", "egl_interop", "gl_interop", "vdpau_interop", "profiler_api")],
        r"cuda[A-Z]\w+",
        {
            "notefnerr": ["cudaErrorIllegalAddress"],
            "note_init_rt": ["cudaErrorInitializationError", "cudaErrorInsufficientDriver", "cudaErrorNoDevice"],
        },
        cuda_direction,
    ),
    _library("cublas", "nvidia-cublas", "cublas_api.h cublas_v2.h cublasLt.h cublasXt.h"),
    _library("cudnn", "nvidia-cudnn-cu13", "cudnn.h"),
    _library("cufft", "nvidia-cufft", "cufft.h cufftXt.h"),
    _library("curand", "nvidia-curand", "curand.h"),
    _library(
        "cusolver",
        "nvidia-cusolver nvidia-cublas nvidia-cusparse",
        "cusolverDn.h cusolverMg.h cusolverRf.h cusolverSp.h cusolverSp_LOWLEVEL_PREVIEW.h",
    ),
    _library("cusparse", "nvidia-cusparse", "cusparse.h"),
    _library("nccl", "nvidia-nccl-cu13", "nccl.h"),
    _library("nvrtc", "nvidia-cuda-nvrtc", "nvrtc.h"),
]

# These stand for the headers that the wheels include and do not have, so that the tables are the same on any machine.
FOREIGN_HEADERS = [
    *("limits.h", "stddef.h", "stdint.h", "stdlib.h", "crt/host_defines.h", "crt/host_config.h"),
    *("EGL/egl.h", "EGL/eglext.h", "GL/gl.h", "vdpau/vdpau.h"),
    *("inttypes.h", "math.h", "stdio.h", "cuda_bf16.h", "cuda_fp16.h", "cuda_fp8.h"),
]
PRELUDE = """
#define __attribute__(ignored)
#define __align__(bytes)
#define __builtin_align__(bytes)
#define __cudart_builtin__
#define __device__
#define __device_builtin__
#define __host__
#define __inline__ inline
#define CUBLASAPI
#define CUDARTAPI
#define CUDART_CB
typedef unsigned char uint8_t;
typedef unsigned short uint16_t, __half, __nv_bfloat16;
typedef int int32_t, EGLint;
typedef unsigned int uint32_t, GLenum, GLuint, VdpDevice, VdpVideoSurface, VdpOutputSurface;
typedef long long int64_t;
typedef unsigned long long uint64_t, size_t, uintptr_t;
typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;
typedef struct FILE FILE;
typedef int VdpGetProcAddress(void);
"""
