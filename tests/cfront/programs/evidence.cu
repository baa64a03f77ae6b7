// Bugs that only a further trial tells from the correct code beside them. The arguments are a case and "bug" or "fix".
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

using Memory = std::unique_ptr<void, void (*)(void*)>;
static bool fixed;

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(cudaGetErrorString(status));
}

static void release(void* pointer) {
  if (cudaFree(pointer) != cudaSuccess) cudaGetLastError();
}

static Memory allocate(size_t size) {
  void* pointer = nullptr;
  check(cudaMalloc(&pointer, size));
  return Memory(pointer, release);
}

static int through(void* pointer, int value) {
  int out = 0;
  check(cudaMemcpy(pointer, &value, sizeof value, cudaMemcpyHostToDevice));
  check(cudaMemcpy(&out, pointer, sizeof out, cudaMemcpyDeviceToHost));
  return out;
}

static std::optional<int> echo(int value) try {
  return through(allocate(sizeof value).get(), value);
} catch (const std::runtime_error&) {
  return std::nullopt;
}

static int expect(bool is_right) {
  std::puts(is_right ? "ok" : "FAILED");
  return !is_right;
}

static int own_check() {
  const Memory memory = allocate(4);
  int out = 0;
  check(cudaMemset(memory.get(), 0, 4));
  const cudaError_t status = cudaMemset(memory.get(), 7, 1);
  check(cudaMemcpy(&out, memory.get(), 4, cudaMemcpyDeviceToHost));
  return expect(out == 7 && (!fixed || status == cudaSuccess));
}

static int later_error() {
  cudaEvent_t event;
  check(cudaEventCreate(&event));
  const std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> owner(event, cudaEventDestroy);
  const cudaError_t status = cudaEventRecord(event);
  if (fixed) check(status);
  check(cudaEventSynchronize(event));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, event, event));
  return expect(true);
}

static int same_object() {
  Memory space = allocate(4);
  try {
    if (!fixed) space.reset();
    space = allocate(64);
  } catch (const std::runtime_error&) {
    std::fputs("keeping the small workspace\n", stderr);
  }
  return expect(through(space.get(), 7) == 7);
}

// It leaves the last error alone, so its calls are those of its twin. That is how any program looks on a GPU.
static int same_calls() {
  Memory space = allocate(4);
  void* larger = nullptr;
  if (!fixed) space.reset();
  if (cudaMalloc(&larger, 64) == cudaSuccess) space.reset(larger);
  else std::fputs("keeping the small workspace\n", stderr);
  const int result = through(space.get(), 7);
  cudaGetLastError();
  return expect(result == 7);
}

static int no_value() { return expect(echo(7) == 7); }

static int logged_fallback() {
  const std::optional<int> value = echo(7);
  if (!value && fixed) std::fputs("using the host\n", stderr);
  std::printf("%d\n", value.value_or(fixed ? 7 : 0));
  return 0;
}

static int printed_warning() {
  const std::optional<int> value = echo(7);
  if (!value) std::puts("warning: using the host");
  std::printf("%d\n", value.value_or(7));
  return 0;
}

static int null_pointer() {
  void* pointer = nullptr;
  cudaMalloc(&pointer, 4);
  if (!pointer) return expect(false);
  return expect(through(Memory(pointer, release).get(), 7) == 7);
}

static int last_error_as_status() {
  const Memory memory = allocate(4);
  int out = 0;
  cudaMemset(memory.get(), 0, 4);
  cudaMemset(memory.get(), 7, 1);
  cudaMemcpy(&out, memory.get(), 4, cudaMemcpyDeviceToHost);
  return expect(cudaGetLastError() == cudaSuccess && out == 7);
}

static int best_device() {
  int count = 0, best = 0, most = 0;
  check(cudaGetDeviceCount(&count));
  for (int device = 0; device < count; ++device) {
    int processors = 0;
    if (cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device)) cudaGetLastError();
    if (processors > most) most = processors, best = device;
  }
  std::printf("device %d\n", best);
  return 0;
}

static int no_device() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return std::fputs("no GPU: using the host\n", stderr), 0;
  return last_error_as_status();
}

static int batch() {
  int failures = 0;
  for (int request = 1; request <= 3; ++request) failures += expect(echo(request) == request);
  return failures;
}

int main(int, char** words) try {
  const std::map<std::string, int (*)()> cases{
      {"own-check", own_check},
      {"later-error", later_error},
      {"same-object", same_object},
      {"same-calls", same_calls},
      {"no-value", no_value},
      {"logged-fallback", logged_fallback},
      {"printed-warning", printed_warning},
      {"null-pointer", null_pointer},
      {"last-error-as-status", last_error_as_status},
      {"best-device", best_device},
      {"no-device", no_device},
      {"batch", batch},
  };
  fixed = words[2] == std::string("fix");
  return cases.at(words[1])();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
