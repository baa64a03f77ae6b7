// An extension with two ways to meet a failed release.
#include <cstdlib>

static int allocate_and_release(bool aborts) {
  void* pointer = nullptr;
  if (cudaMalloc(&pointer, 4) != cudaSuccess) return cudaGetLastError(), 0;
  if (cudaFree(pointer) == cudaSuccess) return 0;
  if (aborts) std::abort();
  return cudaGetLastError(), 0;
}

extern "C" int strict() { return allocate_and_release(true); }
extern "C" int quiet() { return allocate_and_release(false); }
