// Fault injection for C++ tests. It needs C++17, and links no library of faultcuda's or of CUDA's.
//
//     TEST(Buffer, SecondAllocationFails) {
//         faultcuda::inject fault("malloc=oom,nth=2");
//         EXPECT_THROW(make_pair(4096), CudaError);
//         EXPECT_EQ(fault.fired(), 1u);
//         EXPECT_TRUE(fault.live().empty());
//     }
//
// Start the program with `faultcuda run -- PROGRAM` or `faultcuda sweep -- PROGRAM`. Otherwise all of this throws.
#ifndef FAULTCUDA_HPP
#define FAULTCUDA_HPP

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace faultcuda {

// A spec was refused, or the program does not run under faultcuda. It is never an injected error, so it is no
// std::runtime_error, which a test may be expecting from the code that it calls.
class error : public std::logic_error {
  public:
    using std::logic_error::logic_error;
};

// A call that acquired a resource.
struct call {
    std::string function;  // "cudaMalloc". On a GPU it is the driver's function behind it, "cuMemAlloc".
    std::string resource;  // Its kind, such as "memory" or "stream".
    std::string site;      // The line that made the call, as "src/pool.cu:42".
    std::uint64_t handle;
    std::size_t size;  // In bytes, or 0 if it has none.
};

// So that a failed assertion shows the call.
inline std::ostream &operator<<(std::ostream &out, const call &acquired) {
    if (acquired.size) out << acquired.size << " bytes of ";
    return out << acquired.resource << " from " << acquired.function << " at " << acquired.site;
}

namespace detail {

[[noreturn]] inline void throw_not_under_faultcuda() {
    throw error("faultcuda: this program uses <faultcuda.hpp>, and faultcuda is not watching it. "
                "Start it with `faultcuda run -- PROGRAM`. If you did, ask `faultcuda doctor`.");
}

// faultcuda preloads the library that has these functions.
template <typename Function>
Function *shim_function(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address) throw_not_under_faultcuda();
    return reinterpret_cast<Function *>(address);
}

inline void add_call(void *calls, const char *function, const char *resource, const char *site, std::uint64_t handle,
                     std::uint64_t size) {
    static_cast<std::vector<call> *>(calls)->push_back({function, resource, site, handle, size});
}

inline std::vector<call> live_in(std::uint64_t scope) {
    std::vector<call> calls;
    auto *visit = shim_function<bool(std::uint64_t, decltype(&add_call), void *)>("faultcuda_scope_live");
    if (!visit(scope, add_call, &calls)) throw_not_under_faultcuda();
    return calls;
}

}  // namespace detail

// Returns the calls of this process whose resources have not been released, oldest first.
// Modules and contexts are left out, and so is a resource whose release was made to fail.
[[nodiscard]] inline std::vector<call> live() { return detail::live_in(0); }

// Makes CUDA calls fail, in every thread, until the end of the scope. Scopes can nest and overlap.
class inject {
  public:
    // The spec is as for `faultcuda run --inject`, such as "launch=no_kernel_image,kernel=sort*,nth=2".
    // Throws faultcuda::error if it is refused.
    explicit inject(const std::string &spec) : end_(detail::shim_function<void(std::uint64_t)>("faultcuda_scope_end")) {
        char *refusal = nullptr;
        scope_ = detail::shim_function<std::uint64_t(const char *, char **)>("faultcuda_scope_begin")(spec.c_str(), &refusal);
        const std::unique_ptr<char, void (*)(void *)> owner(refusal, std::free);
        if (refusal) throw error(std::string("faultcuda: ") + refusal);
        if (!scope_) detail::throw_not_under_faultcuda();
    }

    inject(const inject &) = delete;
    inject &operator=(const inject &) = delete;
    ~inject() { end_(scope_); }

    // Returns how many calls it has made fail so far.
    [[nodiscard]] std::size_t fired() const {
        return detail::shim_function<std::uint64_t(std::uint64_t)>("faultcuda_scope_fired")(scope_);
    }

    // Returns those of faultcuda::live() that were made since this scope began.
    [[nodiscard]] std::vector<call> live() const { return detail::live_in(scope_); }

  private:
    void (*end_)(std::uint64_t);
    std::uint64_t scope_ = 0;
};

}  // namespace faultcuda

#endif
