// Kernels as textbooks and applications write them. Each result is independent of the order of threads.

KERNEL(bitonic_sort, 2, 256) {
  __shared__ unsigned keys[512];
  for (int i = threadIdx.x; i < 512; i += blockDim.x) keys[i] = in[blockIdx.x * 512 + i];
  for (unsigned size = 2; size <= 512; size <<= 1)
    for (unsigned stride = size / 2; stride > 0; stride >>= 1) {
      __syncthreads();
      unsigned at = 2 * threadIdx.x - (threadIdx.x & (stride - 1)), a = keys[at], b = keys[at + stride];
      if ((a > b) == !(at & size)) keys[at] = b, keys[at + stride] = a;
    }
  __syncthreads();
  for (int i = threadIdx.x; i < 512; i += blockDim.x) out[blockIdx.x * 512 + i] = keys[i];
}

KERNEL(byte_histogram, 7, 100) {
  __shared__ unsigned bins[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) bins[i] = 0;
  __syncthreads();
  for (int i = ID; i < 16000; i += gridDim.x * blockDim.x) atomicAdd(&bins[((const unsigned char *)in)[i]], 1);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += blockDim.x) if (bins[i]) atomicAdd(out + i, bins[i]);
}

KERNEL(reduction_that_trusts_the_warp, 3, 64) {
  __shared__ volatile unsigned s[64];
  unsigned t = threadIdx.x;
  s[t] = in[ID];
  __syncthreads();
  if (t < 32) { s[t] += s[t + 32]; s[t] += s[t + 16]; s[t] += s[t + 8]; s[t] += s[t + 4]; s[t] += s[t + 2]; s[t] += s[t + 1]; }
  if (t == 0) out[blockIdx.x] = s[0];
}

__device__ unsigned blocks_done;
KERNEL(the_last_block_sums_up, 37, 32) {
  __shared__ bool is_last;
  unsigned sum = __reduce_add_sync(~0u, in[ID]);
  if (threadIdx.x == 0) {
    ((volatile unsigned *)out)[1 + blockIdx.x] = sum;
    __threadfence();
    is_last = atomicInc(&blocks_done, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last)
    for (int i = threadIdx.x; i < gridDim.x; i += 32) atomicAdd(out, ((volatile unsigned *)out)[1 + i]);
}

KERNEL(persistent_work_queue, 4, 64) {
  __shared__ unsigned task;
  while (true) {
    if (threadIdx.x == 0) task = atomicAdd(out + 4000, 1);
    __syncthreads();
    if (task >= 50) return;
    out[task * 64 + threadIdx.x] = in[task] ^ threadIdx.x;
    __syncthreads();
  }
}

__device__ unsigned slots[1024];
KERNEL(hash_table, 5, 128) {
  unsigned key = in[ID] % 300 + 1;
  for (unsigned at = key * 2654435761u >> 22;; at = (at + 1) % 1024) {
    unsigned was = atomicCAS(slots + at, 0, key);
    if (was == 0) atomicAdd(out + key, 1000);
    if (was == 0 || was == key) break;
  }
  atomicAdd(out + key, 1);
}

KERNEL(aggregated_compaction, 6, 96) {
  if (in[ID] % 3) return;
  unsigned active = __activemask(), lane = threadIdx.x % 32, leader = __ffs(active) - 1, start;
  if (lane == leader) start = atomicAdd(out, __popc(active));
  out[1 + __shfl_sync(active, start, leader) + __popc(active & (1u << lane) - 1)] += 1;
}

KERNEL(sparse_rows_by_quarter_warps, 4, 64) {
  unsigned row = ID / 8, first = in[row] % 900, sum = 0;
  for (unsigned k = first + ID % 8; k < first + in[row + 40] % 70; k += 8) sum += __ldg(in + k) * in[in[k] % 2048];
  for (int step = 4; step; step /= 2) sum += __shfl_down_sync(0xFFu << (threadIdx.x & 24), sum, step, 8);
  if (ID % 8 == 0) out[row] = sum;
}

KERNEL(breadth_first_search, 1, 200) {
  unsigned level = 1;
  if (threadIdx.x == 0) out[0] = 1;
  for (bool grew = true; __syncthreads_or(grew); ++level) {
    grew = false;
    if (out[threadIdx.x] == level)
      for (int edge = 0; edge < 2; ++edge) grew |= !atomicCAS(out + in[2 * threadIdx.x + edge] % 200, 0, level + 1);
  }
}

__constant__ short weights[3][3] = {{-1, -2, -1}, {0, 7, 0}, {1, 2, 1}};
KERNEL(convolution_with_a_halo, (3, 2), (16, 16)) {
  __shared__ uchar4 tile[18][18];
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 18; i += 256) {
    int x = min(max(int(blockIdx.x * 16 + i % 18) - 1, 0), 44), y = min(max(int(blockIdx.y * 16 + i / 18) - 1, 0), 29);
    tile[i / 18][i % 18] = ((const uchar4 *)in)[y * 45 + x];
  }
  __syncthreads();
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x >= 45 || y >= 30) return;
  float3 sum = {};
  for (int j = 0; j < 3; ++j)
    for (int i = 0; i < 3; ++i) {
      uchar4 p = tile[threadIdx.y + j][threadIdx.x + i];
      sum.x += weights[j][i] * p.x, sum.y += weights[j][i] * p.y, sum.z += weights[j][i] * p.z;
    }
  ((uchar4 *)out)[y * 45 + x] = make_uchar4(255 * __saturatef(sum.x / 1024), fminf(fabsf(sum.y), 255), __float2int_rd(sum.z / 8), 9);
}

KERNEL(escape_times, (4, 4), (8, 8)) {
  int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, n = 0;
  double2 c = {x / 16.0 - 1.5, y / 16.0 - 1}, z = c;
  while (fma(z.x, z.x, __dmul_rn(z.y, z.y)) < 4 && ++n < 200) z = {fma(z.x, z.x, fma(-z.y, z.y, c.x)), fma(2 * z.x, z.y, c.y)};
  out[y * 32 + x] = n;
}

KERNEL(edit_distances, 2, 33) {
  char a[12], b[12];
  unsigned char row[13];
  memcpy(a, in + 3 * ID, sizeof a);
  memset(b, 'b', sizeof b);
  int length = in[ID] % 12 + 1;
  for (int i = 0; i < length; ++i) a[i] = "abc"[a[i] & 1], b[i] += in[ID + i] % 3 - 1;
  for (int j = 0; j <= length; ++j) row[j] = j;
  for (int i = 1; i <= length; ++i)
    for (int j = 1, corner = row[0]++; j <= length; ++j) {
      int next = min(min(row[j], row[j - 1]) + 1, corner + (a[i - 1] != b[j - 1]));
      corner = row[j], row[j] = next;
    }
  out[ID] = row[length];
}

struct __attribute__((packed)) Record { char tag; unsigned low : 5, high : 19; int delta : 8; long long stamp; };
__device__ __noinline__ Record bumped(Record r, int by) { r.low += by, r.high ^= r.delta, r.stamp >>= r.tag & 31; return r; }
__device__ int negated(int x) { return -x; }
__device__ int halved(int x) { return x / 2; }
__device__ int (*const steps[])(int) = {negated, halved};
KERNEL(packed_records_and_callbacks, 2, 40) {
  auto twice = [&](int (*f)(int), int x) { return f(f(x)); };
  ((Record *)out)[ID] = bumped(((const Record *)in)[ID], twice(steps[in[ID] & 1], int(in[ID + 1] >> 3)));
}

struct Leaf { int key; Leaf *children[2]; };
__device__ void insert(Leaf *&at, int key) { if (at) insert(at->children[key > at->key], key); else at = new Leaf{key, {}}; }
__device__ int fell(Leaf *at) { if (!at) return 0; int depth = 1 + max(fell(at->children[0]), fell(at->children[1])); delete at; return depth; }
KERNEL(trees_on_the_heap, 1, 20) {
  Leaf *root = nullptr;
  for (int i = 0; i < 6; ++i) insert(root, in[6 * ID + i]);
  out[ID] = fell(root);
}

struct alignas(16) Pair { unsigned long long count, sum; };
KERNEL(sixteen_byte_atomics, 2, 20) {
  Pair seen = {}, was;
  while (was = atomicCAS((Pair *)out, seen, Pair{seen.count + 1, seen.sum + in[ID]}), was.count != seen.count) seen = was;
  out[100 + ID] = atomicExch((Pair *)out + 50 + ID, Pair{in[ID], ~0ull}).sum;
}
