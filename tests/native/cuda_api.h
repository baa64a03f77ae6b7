/* The part of CUDA's driver API that fake_driver.c has. Every handle is a word. */
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif

typedef uintptr_t Handle;
typedef struct { char bytes[64]; } IpcHandle;
typedef struct { unsigned shape[7]; Handle stream; } LaunchConfig;
typedef struct { size_t width, height; unsigned format, channels; } ArrayShape;

int cuInit(unsigned flags);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status);
int cuCtxGetCurrent(Handle *context);
int cuDevicePrimaryCtxRetain(Handle *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(Handle *memory, size_t size);
int cuMemAllocAsync(Handle *memory, size_t size, Handle stream);
int cuMemFree_v2(Handle memory);
int cuMemGetInfo_v2(size_t *free, size_t *total);
int cuMemGetAddressRange_v2(Handle *base, size_t *size, Handle memory);
int cuMemHostRegister_v2(Handle address, size_t size, unsigned flags);
int cuMemHostUnregister(Handle address);
int cuMemMap(Handle address, size_t size, size_t offset, Handle memory, uint64_t flags);
int cuMemUnmap(Handle address, size_t size);
int cuArrayCreate_v2(Handle *array, const ArrayShape *shape);
int cuStreamCreate(Handle *stream, unsigned flags);
int cuStreamDestroy_v2(Handle stream);
int cuStreamQuery(Handle stream);
int cuStreamBeginCapture_v2(Handle stream, int mode);
int cuStreamBeginCapture_v2_ptsz(Handle stream, int mode);
int cuStreamIsCapturing(Handle stream, int *status);
int cuStreamEndCapture(Handle stream, Handle *graph);
int cuGraphDestroy(Handle graph);
int cuEventRecord(Handle event, Handle stream);
/* A kernel's handle is its name. */
int cuFuncGetName(const char **name, const char *kernel);
int cuLaunchKernel(const char *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle stream,
                   void **arguments, void **extra);
int cuLaunchKernel_ptsz(const char *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        Handle stream, void **arguments, void **extra);
int cuLaunchKernelEx(const LaunchConfig *config, const char *kernel, void **arguments, void **extra);
/* These return a sum of their arguments, to show that each arrived. */
int cuTexRefSetMipmapLevelClamp(Handle texture, float low, float high);
int cuIpcOpenEventHandle(Handle *event, IpcHandle handle);
int cuTensorMapEncodeIm2col(long, long, long, long, long, long, long, long, long, long, long, long, long, long);
int cuNewerThanTheCatalog(int value);

/* Not CUDA's. */
int fake_live(void);
int fake_launches(void);
int fake_allocate(Handle *memory);

#ifdef __cplusplus
}
#endif
