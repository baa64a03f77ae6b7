// Ordinary C++: control flow, calls, structs and every state space.

KERNEL(add, 5, 100) { if (ID < 473) out[ID] = in[ID] + in[ID + 1]; }

KERNEL(gather_in_three_dimensions, (2, 3, 2), (5, 3, 4)) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned id = block * 60 + (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[id] = in[in[id] % 1000] + threadIdx.y * 7 + blockIdx.z;
}

KERNEL(collatz, 3, 70) {
  unsigned long long n = in[ID] % 200 + 1;
  unsigned steps = 0;
  while (n != 1) { n = n & 1 ? 3 * n + 1 : n / 2; ++steps; }
  out[ID] = steps;
}

KERNEL(break_continue_goto, 2, 64) {
  unsigned sum = 0, x = in[ID];
  if (x & 64) goto inside;
again:
  for (int i = 0; i < x % 7; ++i) {
    if (in[i + ID] & 1) continue;
    for (int j = 0; j < 9; ++j) {
      if (in[j * i] % 5 == x % 5) break;
      if (sum % 97 == 13) { out[ID] = ~sum; return; }
      sum += in[j] >> i;
    }
  }
inside:
  sum = sum * 3 + 1;
  if ((x >>= 9) > 0) goto again;
  out[ID] = sum;
}

KERNEL(big_switch, 2, 64) {
  unsigned x = in[ID];
  switch (x % 14) {
    case 0: x += in[1]; break;
    case 1: x *= in[2];
    case 2: x ^= in[3]; break;
    case 3: x /= in[4] % 100 + 1; break;
    case 4: out[ID + 200] = 4; break;
    case 5: x = __popc(x); break;
    case 6: x = in[x % 99]; break;
    case 7: return;
    case 8: x = __brev(x); break;
    case 9: out[ID + 400] = x; x = 9; break;
    case 10: x = __clz(x); break;
    case 11: x <<= in[9] & 7; break;
    default: x = ~x;
  }
  out[ID] = x;
}

__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ unsigned walk(unsigned depth, unsigned *above) {
  unsigned here[3] = {above[depth % 3] + 1, depth, above[0] * 3};
  return depth ? walk(depth - 1, here) + here[depth % 3] : here[0];
}
KERNEL(recursion, 2, 40) {
  unsigned top[3] = {in[ID], 2, 3};
  out[ID] = fibonacci(in[ID] % 9) + walk(in[ID] % 6, top);
}

struct Mixed { char tag; double weight; short parts[3]; };
__device__ __noinline__ Mixed changed(Mixed m, int which, bool twice, signed char by) {
  m.parts[which] += twice ? 2 * by : by;
  m.weight *= 0.5;
  return m;
}
KERNEL(structs_by_value, 2, 33) {
  Mixed m = {char(ID & 63), double(in[ID]), {1, short(in[ID]), 3}};
  Mixed n = ID & 1 ? changed(m, ID % 3, ID & 4, -5) : changed(changed(m, 1, true, in[ID]), 2, false, 7);
  out[ID] = n.tag + unsigned(n.weight) + n.parts[0] * n.parts[1] + n.parts[2] + m.parts[1];
}

struct Shape { __device__ virtual unsigned area() const = 0; __device__ virtual ~Shape() {} };
struct Square : Shape { unsigned a; __device__ Square(unsigned a) : a(a) {} __device__ unsigned area() const { return a * a; } };
struct Strip : Shape { unsigned a; __device__ Strip(unsigned a) : a(a) {} __device__ unsigned area() const { return a * 2; } };
__device__ unsigned twice(unsigned x) { return 2 * x; }
__device__ unsigned negated(unsigned x) { return -x; }
__device__ unsigned (*functions[3])(unsigned) = {twice, negated, fibonacci};
KERNEL(virtual_calls_and_new, 2, 20) {
  Shape *shape = in[ID] & 1 ? (Shape *)new Square(ID) : new Strip(ID);
  out[ID] = shape->area() + functions[in[ID] % 3](ID % 6);
  delete shape;
}

__constant__ float weights[4] = {0.5f, -1.25f, 3.f};
__device__ int table[2][3] = {{1, -2, 3}, {4}};
__device__ int *into_table = &table[1][0];
__device__ const char *words[] = {"fault", "cuda"};
__device__ struct __attribute__((packed)) { char c; int *p; } packed = {7, &table[0][1]};
__device__ double zeroed[40];
KERNEL(globals_and_constants, 1, 32) {
  out[ID] = int(weights[ID % 4] * 8) + table[ID & 1][ID % 3] * *into_table + words[ID & 1][ID % 4] + *packed.p + int(zeroed[ID]);
}

KERNEL(local_sort, 2, 50) {
  unsigned short a[9];
  for (int i = 0; i < 9; ++i) a[i] = in[ID * 9 + i];
  for (int i = 1; i < 9; ++i)
    for (int j = i; j > 0 && a[j - 1] > a[j]; --j) { unsigned short t = a[j]; a[j] = a[j - 1]; a[j - 1] = t; }
  out[ID] = a[ID % 9] + a[0] * 65536u;
}

__device__ __noinline__ unsigned bump(unsigned *p) { return *p += 3; }
KERNEL(generic_pointers, 2, 48) {
  __shared__ unsigned shared[48];
  unsigned local = 5;
  shared[threadIdx.x] = in[ID];
  unsigned *p = ID % 3 == 0 ? &local : ID % 3 == 1 ? shared + threadIdx.x : out + 100 + ID;
  out[ID] = bump(p) + local + 10 * __isShared(p) + 100 * __isGlobal(p) + 1000 * __isLocal(p);
}

KERNEL(vectors_and_bytes, 2, 32) {
  uint4 v = ((const uint4 *)in)[ID];
  char4 c = ((const char4 *)in)[ID];
  short2 s = __ldg((const short2 *)in + ID);
  ((uint4 *)out)[ID] = make_uint4(v.w + c.x, v.z * c.w, v.y + s.y, v.x);
  ((uchar2 *)out)[1000 + ID] = make_uchar2(c.y, s.x);
  memcpy((char *)(out + 1000) + 7 * ID, (const char *)in + 3 * ID, 7);
  memset((char *)(out + 2000) + 9 * ID, ID, ID % 9);
}

KERNEL(wide_integers, 2, 32) {
  long long a = ((const long long *)in)[ID], b = ((const long long *)in)[ID + 64] >> ID % 60 | 1;
  __int128 product = (__int128)a * b + (a >> 3);
  long long *o = (long long *)out + 6 * ID;
  o[0] = a / b; o[1] = a % b; o[2] = product >> 50; o[3] = product / (b ^ 6); o[4] = __mul64hi(a, b);
  o[5] = (unsigned long long)a / 1000003 + __ffsll(a) + __clzll(b) + llabs(b);
}

KERNEL(integer_intrinsics, 2, 64) {
  unsigned a = in[ID], b = in[ID + 128], c = in[ID + 256], *o = out + 16 * ID;
  o[0] = __byte_perm(a, b, c); o[1] = __funnelshift_l(a, b, c); o[2] = __sad(a, b, c); o[3] = __mul24(a, b);
  o[4] = __hadd(a, b) + __urhadd(a, c); o[5] = __vadd4(a, b) ^ __vsubss2(a, c); o[6] = __vabsdiffu4(a, b) + __vsads2(a, c);
  o[7] = __vmaxs4(a, b) + __vcmpgtu2(a, c) + __vseteq4(a, a & b); o[8] = __dp4a(int(a), int(b), int(c));
  o[9] = __fns(a, b & 31, int(c % 9) - 4); o[10] = __vavgs4(a, b) + __vhaddu2(a, c) + __vnegss4(c);
  o[11] = __vimax3_s16x2(a, b, c) + __viaddmin_s32_relu(a >> 2, b >> 2, c); o[12] = int(a) / 7 + int(b) % 1000;
}

KERNEL(dynamic_stack, 1, 40) {
  unsigned n = in[ID] % 7 + 1, *a;
  asm volatile("alloca.u64 %0, %1, 16; cvta.local.u64 %0, %0;" : "=l"(a) : "l"(4ull * n));  // NVRTC has no alloca()
  for (unsigned i = 0; i < n; ++i) a[i] = in[i + ID];
  out[ID] = bump(a + in[ID + 1] % n) + fibonacci(n) + a[0];
}

KERNEL(exact_floats, 2, 64) {
  float a = int(in[ID]) * 0x1p-28f, b = in[ID + 128] * 0x1p-30f;
  double x = __dmul_rn(a, 1.1), y = __ddiv_ru(b, 3.0);
  float *o = (float *)out + 12 * ID;
  o[0] = __fdiv_rn(a, b); o[1] = __fsqrt_rn(b); o[2] = fmaf(a, b, 0.1f); o[3] = floorf(a) + rintf(b) + roundf(a) + truncf(a);
  o[4] = fmodf(a, b); o[5] = __fadd_rd(a, b); o[6] = ldexpf(a, in[ID] % 9); o[7] = fma(x, y, -x);
  o[8] = remainder(x, y); o[9] = llrint(x * 1e9) % 1000; o[10] = nextafterf(a, b); o[11] = fminf(copysignf(b, a), __saturatef(a));
}
