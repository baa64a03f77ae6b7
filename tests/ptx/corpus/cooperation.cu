// Threads that work together: barriers, warps, atomics and waiting on memory.

KERNEL(shared_reduction, 5, 128) {
  extern __shared__ unsigned partial[];
  partial[threadIdx.x] = in[ID];
  __syncthreads();
  for (unsigned step = blockDim.x / 2; step; step /= 2) {
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

KERNEL(tiled_matrix_product, (3, 3), (8, 8)) {
  __shared__ unsigned a[8][8], b[8][9];
  unsigned x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 8 + y, column = blockIdx.x * 8 + x, sum = 0;
  for (int t = 0; t < 24; t += 8) {
    a[y][x] = in[row * 24 + t + x];
    b[y][x] = in[600 + (t + y) * 24 + column];
    __syncthreads();
    for (int k = 0; k < 8; ++k) sum += a[y][k] * b[k][x];
    __syncthreads();
  }
  out[row * 24 + column] = sum;
}

KERNEL(blocks_that_differ, 4, 96) {
  __shared__ unsigned ring[96];
  if (threadIdx.x >= 64) return;
  unsigned x = in[ID];
  for (unsigned round = 0; round <= blockIdx.x; ++round) {
    ring[threadIdx.x] = x;
    __syncthreads();
    x += ring[(threadIdx.x + 33) % 64];
    x += __syncthreads_count(x & 1) + __syncthreads_or(x % 64 == 0) + __syncthreads_and(x % 64);
  }
  out[ID] = x;
}

KERNEL(named_barriers, 2, 128) {
  __shared__ unsigned box[64];
  unsigned t = threadIdx.x, sum = 0;
  for (int round = 0; round < 3; ++round) {
    if (t >= 64) {
      box[t - 64] = in[ID + round];
      asm volatile("bar.arrive 1, 128; bar.sync 2, 128;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 128;" ::: "memory");
      sum += box[63 - t];
      asm volatile("bar.sync 3, 64; bar.arrive 2, 128;" ::: "memory");
    }
  }
  out[ID] = sum;
}

KERNEL(shuffles, 2, 64) {
  unsigned x = in[ID], *o = out + 8 * ID;
  o[0] = __shfl_sync(~0u, x, in[ID + 1]); o[1] = __shfl_up_sync(~0u, x, 3); o[2] = __shfl_down_sync(~0u, x, 5, 8);
  o[3] = __shfl_xor_sync(~0u, x, 9, 16); o[4] = __shfl_sync(~0u, x, 2, 4); o[5] = __shfl_up_sync(~0u, x, x % 4, 16);
  o[6] = __shfl_down_sync(~0u, double(x), 1) / 2;
}

KERNEL(votes_in_a_short_warp, 3, 45) {
  unsigned x = in[ID], mask = threadIdx.x < 32 ? ~0u : 0x1fff, *o = out + 8 * ID;
  int same;
  o[0] = __ballot_sync(mask, x & 1); o[1] = __any_sync(mask, x % 16 == 0) + 2 * __all_sync(mask, x % 16) + 4 * __uni_sync(mask, x % 16);
  o[2] = __match_any_sync(mask, x % 5); o[3] = __match_all_sync(mask, (long long)(x % 20 > 0), &same) + same;
  o[4] = __reduce_add_sync(mask, x); o[5] = __reduce_min_sync(mask, int(x)); o[6] = __reduce_xor_sync(o[2], x);
}

KERNEL(shuffles_from_two_branches, 2, 64) {
  unsigned x = in[ID];
  unsigned odd = __ballot_sync(~0u, x & 1);
  if (x & 1) {
    x = __shfl_sync(odd, x, __ffs(odd) - 1);
    x += __shfl_xor_sync(~0u, x * 3, 1);
  } else {
    out[500 + ID] = __shfl_xor_sync(~0u, x + 1, 1);
  }
  __syncwarp();
  out[ID] = x + __activemask();
}

KERNEL(atomics, 6, 100) {
  __shared__ unsigned bins[16];
  unsigned x = in[ID];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(bins + x % 16, 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(out + threadIdx.x, bins[threadIdx.x]);
  atomicMax(out + 16 + x % 3, x); atomicMin((int *)out + 20 + x % 50, int(x)); atomicXor(out + 70, x); atomicOr(out + 71 + x % 9, 1 << x % 32);
  atomicInc(out + 80, 77); atomicDec(out + 81 + x % 40, 5); atomicSub(out + 121, x);
  atomicAdd((float *)out + 122 + x % 2, float(x % 64)); atomicAdd((double *)out + 62, 0.25 * x);
  atomicAdd((unsigned long long *)out + 63, x); atomicMax((long long *)out + 64, (long long)x << 20);
  out[200 + atomicAdd(out + 130, 1)] = 1;
  atomicAdd(out + 131, atomicExch(out + 132, 9));
}

KERNEL(compare_and_swap_loop, 3, 64) {
  unsigned seen = out[0], expected;
  do { expected = seen; seen = atomicCAS(out, expected, expected * 1u + in[ID]); } while (seen != expected);
}

KERNEL(spin_lock, 3, 40) {
  while (atomicCAS(out, 0, 1)) {}
  __threadfence();
  ((volatile unsigned *)out)[1] += in[ID];
  __threadfence();
  atomicExch(out, 0);
}

KERNEL(look_back, 12, 64) {
  __shared__ unsigned before;
  volatile unsigned *sums = out, *ready = out + 100;
  if (threadIdx.x == 0) {
    if (blockIdx.x) while (!ready[blockIdx.x - 1]) {}
    __threadfence();
    before = blockIdx.x ? sums[blockIdx.x - 1] : 0;
    sums[blockIdx.x] = before + in[blockIdx.x];
    __threadfence();
    ready[blockIdx.x] = 1;
  }
  __syncthreads();
  out[200 + ID] = before;
}

KERNEL(barrier_between_blocks, 5, 32) {
  volatile unsigned *o = out;
  o[10 + ID] = in[ID];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) { atomicAdd(out, 1); while (atomicAdd(out, 0) < gridDim.x) __nanosleep(20); }
  __syncthreads();
  out[500 + ID] = o[10 + (ID + 77) % 160];
}
