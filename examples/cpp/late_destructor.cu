// Bug 1: a destructor throws while the runtime unloads, and the process aborts after its work is done.
#include <map>

#include "common.h"

class Stream {
  public:
    Stream() { check(cudaStreamCreate(&handle_), "cudaStreamCreate"); }
    Stream(const Stream &) = delete;
    Stream &operator=(const Stream &) = delete;
    operator cudaStream_t() const { return handle_; }

    void reset() {
        cudaStream_t old = handle_;
        handle_ = nullptr;
        if (old) check(cudaStreamDestroy(old), "cudaStreamDestroy");
    }

    ~Stream() {
#ifdef FIXED
        if (handle_) cudaStreamDestroy(handle_);
#else
        // The guard does not help, since unloading is no pending error.
        if (cudaPeekAtLastError() == cudaSuccess) reset();
#endif
    }

  private:
    cudaStream_t handle_ = nullptr;
};

// These die as the process exits.
Stream &stream_for(int queue) {
    thread_local std::map<int, Stream> streams;
    return streams[queue];
}

int main() {
    return report([] {
        DeviceBuffer<int> ones(4);
        check(cudaMemsetAsync(ones, 1, 4 * sizeof(int), stream_for(0)), "cudaMemsetAsync");
        check(cudaStreamSynchronize(stream_for(0)), "cudaStreamSynchronize");
        return download<int>(ones, 4);
    });
}
