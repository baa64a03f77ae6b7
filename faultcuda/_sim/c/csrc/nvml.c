/* Stands in for libnvidia-ml.so.1, with the few functions that PyTorch insists on. It is a library of its own. */
#define PUBLIC __attribute__((visibility("default")))

enum { SUCCESS = 0, NOT_SUPPORTED = 3 };

PUBLIC unsigned faultcuda_device_count;

PUBLIC int nvmlInit(void) { return SUCCESS; }
PUBLIC int nvmlInit_v2(void) { return SUCCESS; }
PUBLIC int nvmlInitWithFlags(unsigned flags) { return (void)flags, SUCCESS; }
PUBLIC int nvmlShutdown(void) { return SUCCESS; }
PUBLIC int nvmlDeviceGetCount_v2(unsigned *count) { return *count = faultcuda_device_count, SUCCESS; }
PUBLIC int nvmlSystemGetCudaDriverVersion_v2(int *version) { return *version = 13000, SUCCESS; }

/* PyTorch lists the device's other processes in its message for a failed allocation. */
PUBLIC int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) { return (void)bus, *device = device, SUCCESS; }
PUBLIC int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count) { return (void)device, *count = 0, SUCCESS; }

PUBLIC int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return NOT_SUPPORTED; }
PUBLIC int nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return NOT_SUPPORTED; }
PUBLIC int nvmlDeviceGetGpuFabricInfoV(void) { return NOT_SUPPORTED; }
