"""What a device says about itself: an H200, with the limits of another compute capability if one is asked for."""

from typing import Any

from faultcuda._sim.sizes import (
    MAX_BLOCK_THREADS,
    MAX_CONSTANT_BYTES,
    MAX_STATIC_SHARED_BYTES,
    MULTIPROCESSORS,
    TEXTURE_ALIGNMENT,
    WARP_SIZE,
)

H200_MEMORY = 150_109_880_320
H200_CAPABILITY = (9, 0)

# For each field of cudaDeviceProp, its attributes' numbers and values. An attribute that is not here is 0.
_H200: dict[str, dict[int, int]] = {
    "maxThreadsPerBlock": {1: MAX_BLOCK_THREADS},
    "maxThreadsDim": {2: 1024, 3: 1024, 4: 64},
    "maxGridSize": {5: 2**31 - 1, 6: 65535, 7: 65535},
    "sharedMemPerBlock": {8: MAX_STATIC_SHARED_BYTES},
    "totalConstMem": {9: MAX_CONSTANT_BYTES},
    "warpSize": {10: WARP_SIZE},
    "memPitch": {11: 2**31 - 1},
    "regsPerBlock": {12: 65536},
    "clockRate": {13: 1_980_000},
    "textureAlignment": {14: TEXTURE_ALIGNMENT},
    "deviceOverlap": {15: 1},
    "multiProcessorCount": {16: MULTIPROCESSORS},
    "canMapHostMemory": {19: 1},
    "maxTexture1D": {21: 131072},
    "maxTexture2D": {22: 131072, 23: 65536},
    "maxTexture3D": {24: 16384, 25: 16384, 26: 16384},
    "maxTexture2DLayered": {27: 32768, 28: 32768, 29: 2048},
    "surfaceAlignment": {30: 512},
    "concurrentKernels": {31: 1},
    "ECCEnabled": {32: 1},
    "memoryClockRate": {36: 3_201_000},
    "memoryBusWidth": {37: 6016},
    "l2CacheSize": {38: 62_914_560},
    "asyncEngineCount": {40: 3},
    "unifiedAddressing": {41: 1},
    "maxTexture1DLayered": {42: 32768, 43: 2048},
    "canTex2DGather": {44: 1},
    "maxTexture2DGather": {45: 32768, 46: 32768},
    "maxTexture3DAlt": {47: 8192, 48: 8192, 49: 32768},
    "texturePitchAlignment": {51: 32},
    "maxTextureCubemap": {52: 32768},
    "maxTextureCubemapLayered": {53: 32768, 54: 2046},
    "maxSurface1D": {55: 32768},
    "maxSurface2D": {56: 131072, 57: 65536},
    "maxSurface3D": {58: 16384, 59: 16384, 60: 16384},
    "maxSurface1DLayered": {61: 32768, 62: 2048},
    "maxSurface2DLayered": {63: 32768, 64: 32768, 65: 2048},
    "maxSurfaceCubemap": {66: 32768},
    "maxSurfaceCubemapLayered": {67: 32768, 68: 2046},
    "maxTexture1DLinear": {69: 2**28},
    "maxTexture2DLinear": {70: 131072, 71: 65000, 72: 2_097_120},
    "maxTexture2DMipmap": {73: 32768, 74: 32768},
    "maxTexture1DMipmap": {77: 32768},
    "streamPrioritiesSupported": {78: 1},
    "globalL1CacheSupported": {79: 1},
    "localL1CacheSupported": {80: 1},
    "regsPerMultiprocessor": {82: 65536},
    "managedMemory": {83: 1},
    "singleToDoublePrecisionPerfRatio": {87: 2},
    "concurrentManagedAccess": {89: 1},
    "computePreemptionSupported": {90: 1},
    "canUseHostPointerForRegisteredMem": {91: 1},
    "cooperativeLaunch": {95: 1},
    "hostRegisterSupported": {99: 1},
    "virtualMemoryManagementSupported": {102: 1},
    "persistingL2CacheMaxSize": {108: 39_321_600},
    "accessPolicyMaxWindowSize": {109: 134_217_728},
    "hostRegisterReadOnlySupported": {113: 1},
    "memoryPoolsSupported": {115: 1},
    "canUse64BitStreamMemOps": {122: 1},
    "canUseStreamWaitValueNor": {123: 1},
    "memSyncDomainCount": {126: 4},
    "deviceNumaId": {131: -1},
    "hostNumaVirtualMemoryManagementSupported": {141: 1},
    "hostNumaMemoryPoolsSupported": {142: 1},
    "hostMemoryPoolsSupported": {144: 1},
}

# From this capability on, a multiprocessor holds so many threads, blocks and KiB of shared memory.
_MULTIPROCESSOR_LIMITS = {
    (0, 0): (2048, 32, 96),
    (7, 5): (1024, 16, 64),
    (8, 0): (2048, 32, 164),
    (8, 6): (1536, 16, 100),
    (8, 7): (1536, 16, 164),
    (8, 9): (1536, 24, 100),
    (9, 0): (2048, 32, 228),
    (11, 0): (1536, 24, 228),
    (12, 0): (1536, 24, 100),
}


def properties_and_attributes(capability: tuple[int, int], ordinal: int) -> tuple[dict[str, Any], dict[int, int]]:
    """Return a device's properties by name, and its attributes by number."""
    threads, blocks, shared = _MULTIPROCESSOR_LIMITS[
        max(known for known in _MULTIPROCESSOR_LIMITS if known <= capability)
    ]
    reserved = 1024 if capability >= (8, 0) else 0
    fields = _H200 | {
        "pciBusID": {33: ordinal + 1},
        "maxThreadsPerMultiProcessor": {39: threads},
        "major": {75: capability[0]},
        "minor": {76: capability[1]},
        "sharedMemPerMultiprocessor": {81: shared * 1024},
        "multiGpuBoardGroupID": {85: ordinal},
        "sharedMemPerBlockOptin": {97: shared * 1024 - reserved},
        "maxBlocksPerMultiProcessor": {106: blocks},
        "reservedSharedMemPerBlock": {111: reserved},
    }
    properties = {name: [*row.values()] if len(row) > 1 else sum(row.values()) for name, row in fields.items()}
    return properties, {number: value for row in fields.values() for number, value in row.items()}
