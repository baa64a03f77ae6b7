// The toolkit's headers: half precision, cooperative groups and libcu++.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/std/complex>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;

template <class One, class Two> __device__ void halves(const unsigned *in, unsigned *out) {
  One a = int(in[ID]) * 0x1p-26f, b = in[ID + 64] * 0x1p-30, c = short(in[ID]);
  Two p(a, b), q(c, a);
  One *o = (One *)out + 16 * ID;
  o[0] = __hadd_rn(a, b); o[1] = __hmul_rn(a, c); o[2] = __hfma(a, b, c); o[3] = __hmax(-a, __habs(b)); o[4] = hfloor(a);
  o[5] = a < b ? c : __hfma_relu(a, b, b); o[6] = int(a) + __hisnan(b) + __hisinf(c); o[7] = __shfl_xor_sync(~0u, a, 1);
  ((Two *)o)[4] = __hfma2(p, q, p); ((Two *)o)[5] = __hlt2(p, q); ((Two *)o)[6] = __hmin2(__lowhigh2highlow(p), -q);
  ((Two *)o)[7] = __hbgt2(p, q) ? __hadd2_sat(p, q) : __hsub2_rn(p, q);
  atomicAdd((One *)(out + 1000) + ID % 3, One(1.f));
  atomicAdd((Two *)(out + 1010), Two(One(1.f), One(2.f)));
}
KERNEL(half_precision, 2, 32) { halves<__half, __half2>(in, out); }
KERNEL(bfloat16, 2, 32) { halves<__nv_bfloat16, __nv_bfloat162>(in, out); }

KERNEL(eight_bit_floats, 2, 32) {
  float x = int(in[ID]) * 0x1p-22f;
  out[ID] = __float_as_uint(float(__nv_fp8_e4m3(x)) + float(__nv_fp8_e5m2(x)));
}

KERNEL(tiles, 2, 128) {
  auto block = cg::this_thread_block();
  auto warp = cg::tiled_partition<32>(block);
  auto eight = cg::tiled_partition<8>(warp);
  auto pair_of_warps = cg::tiled_partition<64>(block);
  unsigned x = in[cg::this_grid().thread_rank()], *o = out + 8 * ID;
  o[0] = cg::reduce(warp, x, cg::plus<unsigned>()); o[1] = cg::inclusive_scan(eight, x); o[2] = eight.shfl(x, 3) + eight.ballot(x & 1);
  o[3] = cg::reduce(eight, float(x % 99), cg::greater<float>()); o[4] = cg::reduce(pair_of_warps, x, cg::bit_xor<unsigned>());
  auto alike = cg::labeled_partition(warp, x % 3);
  o[5] = alike.thread_rank() + 100 * alike.size() + cg::exclusive_scan(alike, x);
  block.sync();
}

KERNEL(complex_numbers, 2, 32) {
  cuda::std::complex<double> a(in[ID] % 100, int(in[ID + 1] % 50) - 25), b(in[ID + 2] % 9, 4);
  cuda::std::complex<float> c(a), d(0, 2);
  auto e = a * b + conj(a);
  auto f = c / d - c * c;
  out[ID] = int(e.real() + 3 * e.imag() + norm(b)) + int(2 * f.real() + 6 * f.imag());
}

KERNEL(standard_atomics, 3, 40) {
  cuda::atomic_ref<unsigned, cuda::thread_scope_device> total(out[0]), most(out[1]);
  total.fetch_add(in[ID], cuda::memory_order_relaxed);
  most.fetch_max(in[ID]);
  cuda::atomic_ref<unsigned short>(((unsigned short *)out)[5 + ID % 2]).fetch_add(3);
}

KERNEL(asynchronous_copies, 3, 64) {
  __shared__ alignas(16) unsigned first[256], second[128], third[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, 64);
  block.sync();
  __pipeline_memcpy_async(first + 4 * threadIdx.x, in + 4 * ID, 16, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  cg::memcpy_async(block, second, in + blockIdx.x, sizeof second);
  cg::wait(block);
  cuda::memcpy_async(block, third, in + 256 * blockIdx.x, cuda::aligned_size_t<16>(sizeof third), barrier);
  barrier.arrive_and_wait();
  out[ID] = first[255 - threadIdx.x] + second[127 - threadIdx.x] + third[threadIdx.x * 3];
  barrier.arrive_and_wait();
}
