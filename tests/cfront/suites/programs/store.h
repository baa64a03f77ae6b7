// The library under test. A function whose name ends in `_badly` has the bug that its comment names.
#pragma once
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#define OR_EXIT(call)                                                                                                  \
  if (cudaError_t status = (call)) std::fprintf(stderr, "%s\n", cudaGetErrorString(status)), std::exit(1)

namespace store {

inline void check(cudaError_t status) {
  if (!status) return;
  cudaGetLastError();
  throw std::runtime_error(cudaGetErrorString(status));
}

struct Cell {
  int* value = nullptr;
  Cell() { check(cudaMalloc((void**)&value, sizeof *value)); }
  Cell(const Cell&) = delete;
  ~Cell() { cudaFree(value); }
  void set(int number) { check(cudaMemcpy(value, &number, sizeof number, cudaMemcpyHostToDevice)); }
  int get() const {
    int number;
    check(cudaMemcpy(&number, value, sizeof number, cudaMemcpyDeviceToHost));
    return number;
  }

  // It loses the block if the copy fails.
  void set_badly(int number) {
    int* block = value;
    value = nullptr;
    check(cudaMemcpy(block, &number, sizeof number, cudaMemcpyHostToDevice));
    value = block;
  }
};

inline int round_trip(int number) {
  Cell cell;
  cell.set(number);
  check(cudaMemcpy(&number, cell.value, sizeof number, cudaMemcpyDeviceToHost));
  return number;
}

// It ignores the status.
inline int read_badly(const Cell& cell) {
  int number = 0;
  cudaMemcpy(&number, cell.value, sizeof number, cudaMemcpyDeviceToHost);
  return number;
}

// It reads the status, and tells nobody.
inline int read_or_guess_badly(const Cell& cell) {
  int number = 0;
  if (cudaMemcpy(&number, cell.value, sizeof number, cudaMemcpyDeviceToHost)) return cudaGetLastError(), 99;
  check(cudaDeviceSynchronize());
  return number;
}

inline cudaError_t try_clear(int* block) { return cudaMemset(block, 0, sizeof *block); }
inline bool cleared(int* block) { return !cudaMemset(block, 0, sizeof *block); }
inline int* allocate() {
  int* block = nullptr;
  check(cudaMalloc((void**)&block, sizeof *block));
  return block;
}
inline int try_allocate(int** block) { return cudaMalloc((void**)block, sizeof **block); }
inline void release(int* block) { cudaFree(block); }

inline int constant(bool is_ready_too_soon) {
  static Cell cells[2];
  static bool ready[2];
  Cell& cell = cells[is_ready_too_soon];
  if (!ready[is_ready_too_soon]) {
    ready[is_ready_too_soon] = is_ready_too_soon;
    cell.set(7);
    ready[is_ready_too_soon] = true;
  }
  int number = 0;
  check(cudaMemcpy(&number, cell.value, sizeof number, cudaMemcpyDeviceToHost));
  return number;
}

// Its destructor throws.
struct EventBadly {
  cudaEvent_t event;
  EventBadly() { check(cudaEventCreate(&event)); }
  ~EventBadly() { check(cudaEventDestroy(event)); }
};

// After a failed `grow` it has no table.
struct TableBadly {
  int* table = new int;
  void grow() {
    int* old = table;
    table = nullptr;
    check(cudaDeviceSynchronize());
    table = old;
  }
  void close() { *table = 0, delete table; }
};

struct Layer {
  Cell cell;
  void SetUp() { cudaMemset(cell.value, 0, sizeof(int)); }  // It ignores the status.
};

inline void wait_or_exit() { OR_EXIT(cudaDeviceSynchronize()); }

}  // namespace store
