// CUB's block and warp primitives.
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

KERNEL(reduce_and_scan, 3, 96) {
  using Reduce = cub::BlockReduce<double, 96>;
  using Scan = cub::BlockScan<unsigned, 96>;
  using WarpScan = cub::WarpScan<unsigned long long, 16>;
  using WarpReduce = cub::WarpReduce<float>;
  __shared__ Reduce::TempStorage reduce;
  __shared__ Scan::TempStorage scan;
  __shared__ WarpScan::TempStorage warp_scan[6];
  __shared__ WarpReduce::TempStorage warp_reduce[3];
  double total = Reduce(reduce).Sum(double(in[ID] >> 8), 90);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
  Scan(scan).ExclusiveSum(in[ID], out[10 + ID]);
  WarpScan(warp_scan[threadIdx.x / 16]).InclusiveSum(in[ID], ((unsigned long long *)out)[200 + ID]);
  float run = WarpReduce(warp_reduce[threadIdx.x / 32]).HeadSegmentedSum(float(in[ID] % 99), ID % 5 == 0);
  if (ID % 5 == 0) out[1000 + ID] = run;
}

KERNEL(sorts, 2, 64) {
  using Load = cub::BlockLoad<unsigned, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Radix = cub::BlockRadixSort<unsigned, 64, 4>;
  using Merge = cub::BlockMergeSort<unsigned, 64, 4>;
  __shared__ union { Load::TempStorage load; Radix::TempStorage radix; Merge::TempStorage merge; } storage;
  unsigned keys[4];
  Load(storage.load).Load(in + 256 * blockIdx.x, keys);
  __syncthreads();
  Radix(storage.radix).Sort(keys);
  cub::StoreDirectBlocked(ID, out, keys);
  __syncthreads();
  Merge(storage.merge).Sort(keys, [](unsigned a, unsigned b) { return a * 77 < b * 77; });
  cub::StoreDirectBlocked(ID, out + 1000, keys);
}
