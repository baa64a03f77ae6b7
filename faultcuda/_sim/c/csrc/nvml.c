/* Stands in for libnvidia-ml.so.1, with what frameworks ask of it. It is a library of its own, and starts no CUDA. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define PUBLIC __attribute__((visibility("default")))

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

/* nvml.py has the same struct. A device's handle is its index plus one. */
struct device {
    uint64_t total, free, major, minor;
    char name[64], uuid[64], bus[64];
};

PUBLIC int faultcuda_cuda_version;
PUBLIC unsigned (*faultcuda_describe_device)(unsigned index, struct device *); /* Returns how many there are. */

#define DESCRIBE(handle)                                                                                               \
    struct device device;                                                                                              \
    if (!(handle) || (handle) > faultcuda_describe_device((handle) - 1, &device)) return INVALID_ARGUMENT

static int copy_text(char *to, unsigned room, const char *text) {
    return (unsigned)snprintf(to, room, "%s", text) < room ? SUCCESS : INSUFFICIENT_SIZE;
}

static int find_device(const char *text, uintptr_t *handle) {
    struct device device;
    for (unsigned i = 0; i < faultcuda_describe_device(i, &device); i++)
        if (!strcmp(text, device.uuid) || strstr(text, device.bus)) return *handle = i + 1, SUCCESS;
    return NOT_FOUND;
}

PUBLIC int nvmlInit(void) { return SUCCESS; }
PUBLIC int nvmlInit_v2(void) { return SUCCESS; }
PUBLIC int nvmlInitWithFlags(void) { return SUCCESS; }
PUBLIC int nvmlShutdown(void) { return SUCCESS; }
PUBLIC const char *nvmlErrorString(int status) { return status == NOT_SUPPORTED ? "Not Supported" : "Unknown Error"; }
PUBLIC int nvmlSystemGetDriverVersion(char *text, unsigned room) { return copy_text(text, room, "580.0"); }
PUBLIC int nvmlSystemGetCudaDriverVersion(int *version) { return *version = faultcuda_cuda_version, SUCCESS; }
PUBLIC int nvmlSystemGetCudaDriverVersion_v2(int *version) { return nvmlSystemGetCudaDriverVersion(version); }

PUBLIC int nvmlDeviceGetCount_v2(unsigned *count) { return *count = faultcuda_describe_device(0, &(struct device){0}), SUCCESS; }
PUBLIC int nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *handle) { return find_device(uuid, handle); }
PUBLIC int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, uintptr_t *handle) { return find_device(bus, handle); }

PUBLIC int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *handle) {
    DESCRIBE(index + 1ul);
    return *handle = index + 1, SUCCESS;
}

PUBLIC int nvmlDeviceGetIndex(uintptr_t handle, unsigned *index) {
    DESCRIBE(handle);
    return *index = handle - 1, SUCCESS;
}

PUBLIC int nvmlDeviceGetName(uintptr_t handle, char *text, unsigned room) {
    DESCRIBE(handle);
    return copy_text(text, room, device.name);
}

PUBLIC int nvmlDeviceGetUUID(uintptr_t handle, char *text, unsigned room) {
    DESCRIBE(handle);
    return copy_text(text, room, device.uuid);
}

PUBLIC int nvmlDeviceGetCudaComputeCapability(uintptr_t handle, int *major, int *minor) {
    DESCRIBE(handle);
    return *major = device.major, *minor = device.minor, SUCCESS;
}

PUBLIC int nvmlDeviceGetMemoryInfo(uintptr_t handle, uint64_t *memory) {
    DESCRIBE(handle);
    return memcpy(memory, (uint64_t[]){device.total, device.free, device.total - device.free}, 24), SUCCESS;
}

/* After its version, this one also has the bytes that are reserved. */
PUBLIC int nvmlDeviceGetMemoryInfo_v2(uintptr_t handle, uint64_t *memory) {
    DESCRIBE(handle);
    return memcpy(memory + 1, (uint64_t[]){device.total, 0, device.free, device.total - device.free}, 32), SUCCESS;
}

/* PyTorch lists the device's other processes in its message for a failed allocation. */
#define LISTS_NO_PROCESS(name) \
    PUBLIC int nvmlDevice##name(uintptr_t handle, unsigned *count) { return (void)handle, *count = 0, SUCCESS; }
LISTS_NO_PROCESS(GetComputeRunningProcesses)
LISTS_NO_PROCESS(GetComputeRunningProcesses_v3)

/* Real devices may refuse these too. */
#define REFUSES(name) \
    PUBLIC int nvmlDevice##name(void) { return NOT_SUPPORTED; }
REFUSES(GetClockInfo)
REFUSES(GetGpuFabricInfoV)
REFUSES(GetNvLinkRemoteDeviceType)
REFUSES(GetNvLinkRemotePciInfo_v2)
REFUSES(GetPowerUsage)
REFUSES(GetTemperature)
REFUSES(GetUtilizationRates)
