"""CUDA's enums, as far as the simulator uses them. An argument stays a plain number, and is compared with these."""

from enum import IntEnum


class CaptureMode(IntEnum):
    """cudaStreamCaptureMode."""

    GLOBAL = 0
    THREAD_LOCAL = 1
    RELAXED = 2


class CaptureStatus(IntEnum):
    """cudaStreamCaptureStatus."""

    NONE = 0
    ACTIVE = 1
    INVALIDATED = 2


class ConditionalType(IntEnum):
    """cudaGraphConditionalNodeType."""

    IF = 0
    WHILE = 1
    SWITCH = 2


class UpdateResult(IntEnum):
    """cudaGraphExecUpdateResult."""

    SUCCESS = 0
    TOPOLOGY_CHANGED = 2
    NODE_TYPE_CHANGED = 3
    PARAMETERS_CHANGED = 5


class Limit(IntEnum):
    """cudaLimit."""

    STACK_SIZE = 0
    PRINTF_FIFO_SIZE = 1
    MALLOC_HEAP_SIZE = 2
    DEV_RUNTIME_SYNC_DEPTH = 3
    DEV_RUNTIME_PENDING_LAUNCH_COUNT = 4
    MAX_L2_FETCH_GRANULARITY = 5
    PERSISTING_L2_CACHE_SIZE = 6


class CopyKind(IntEnum):
    """cudaMemcpyKind."""

    HOST_TO_HOST = 0
    HOST_TO_DEVICE = 1
    DEVICE_TO_HOST = 2
    DEVICE_TO_DEVICE = 3
    DEFAULT = 4


class MemoryType(IntEnum):
    """CUmemorytype."""

    HOST = 1
    DEVICE = 2
    ARRAY = 3
    UNIFIED = 4


class LocationType(IntEnum):
    """CUmemLocationType."""

    INVALID = 0
    DEVICE = 1
    HOST = 2
    HOST_NUMA = 3
    HOST_NUMA_CURRENT = 4


class AllocationType(IntEnum):
    """CUmemAllocationType."""

    PINNED = 1
    MANAGED = 2


class PoolAttribute(IntEnum):
    """CUmemPool_attribute."""

    REUSE_FOLLOW_EVENT_DEPENDENCIES = 1
    REUSE_ALLOW_OPPORTUNISTIC = 2
    REUSE_ALLOW_INTERNAL_DEPENDENCIES = 3
    RELEASE_THRESHOLD = 4
    RESERVED_MEM_CURRENT = 5
    RESERVED_MEM_HIGH = 6
    USED_MEM_CURRENT = 7
    USED_MEM_HIGH = 8
    ALLOCATION_TYPE = 9
    EXPORT_HANDLE_TYPES = 10
    LOCATION_ID = 11
    LOCATION_TYPE = 12
    MAX_POOL_SIZE = 13
    HW_DECOMPRESS_ENABLED = 14


class GraphMemoryAttribute(IntEnum):
    """CUgraphMem_attribute."""

    USED_MEM_CURRENT = 0
    USED_MEM_HIGH = 1
    RESERVED_MEM_CURRENT = 2
    RESERVED_MEM_HIGH = 3


class PointerAttribute(IntEnum):
    """CUpointer_attribute."""

    CONTEXT = 1
    MEMORY_TYPE = 2
    DEVICE_POINTER = 3
    HOST_POINTER = 4
    SYNC_MEMOPS = 6
    BUFFER_ID = 7
    IS_MANAGED = 8
    DEVICE_ORDINAL = 9
    IS_LEGACY_CUDA_IPC_CAPABLE = 10
    RANGE_START_ADDR = 11
    RANGE_SIZE = 12
    MAPPED = 13
    ALLOWED_HANDLE_TYPES = 14
    IS_GPU_DIRECT_RDMA_CAPABLE = 15
    ACCESS_FLAGS = 16
    MEMPOOL_HANDLE = 17
    MAPPING_SIZE = 18
    MAPPING_BASE_ADDR = 19
    MEMORY_BLOCK_ID = 20
    IS_HW_DECOMPRESS_CAPABLE = 21


class Advice(IntEnum):
    """CUmem_advise."""

    SET_READ_MOSTLY = 1
    UNSET_READ_MOSTLY = 2
    SET_PREFERRED_LOCATION = 3
    UNSET_PREFERRED_LOCATION = 4
    SET_ACCESSED_BY = 5
    UNSET_ACCESSED_BY = 6


class RangeAttribute(IntEnum):
    """CUmem_range_attribute."""

    READ_MOSTLY = 1
    PREFERRED_LOCATION = 2
    ACCESSED_BY = 3
    LAST_PREFETCH_LOCATION = 4
    PREFERRED_LOCATION_TYPE = 5
    PREFERRED_LOCATION_ID = 6
    LAST_PREFETCH_LOCATION_TYPE = 7
    LAST_PREFETCH_LOCATION_ID = 8


class FunctionAttribute(IntEnum):
    """CUfunction_attribute."""

    MAX_THREADS_PER_BLOCK = 0
    SHARED_SIZE_BYTES = 1
    CONST_SIZE_BYTES = 2
    LOCAL_SIZE_BYTES = 3
    NUM_REGS = 4
    PTX_VERSION = 5
    BINARY_VERSION = 6
    MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
    PREFERRED_SHARED_MEMORY_CARVEOUT = 9


class LaunchAttribute(IntEnum):
    """CUlaunchAttributeID."""

    ACCESS_POLICY_WINDOW = 1
    COOPERATIVE = 2
    SYNCHRONIZATION_POLICY = 3
    CLUSTER_DIMENSION = 4
    PROGRAMMATIC_EVENT = 7
    PRIORITY = 8
    MEM_SYNC_DOMAIN_MAP = 9
    MEM_SYNC_DOMAIN = 10
    LAUNCH_COMPLETION_EVENT = 12


WIDE_POOL_ATTRIBUTES = {
    PoolAttribute.RELEASE_THRESHOLD,
    PoolAttribute.RESERVED_MEM_CURRENT,
    PoolAttribute.RESERVED_MEM_HIGH,
    PoolAttribute.USED_MEM_CURRENT,
    PoolAttribute.USED_MEM_HIGH,
    PoolAttribute.MAX_POOL_SIZE,
}
"""Those of 64 bits."""
INVALID_DEVICE_ID = -2
