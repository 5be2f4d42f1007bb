#include "kernels/cuda/kernels.h"
#include "kernels/score_rows.h"

namespace jostle::cuda {
namespace {

constexpr uint32_t kMostThreads = 512;

struct Block {
  __device__ static uint32_t rank() { return threadIdx.x; }
  __device__ static uint32_t size() { return blockDim.x; }
  __device__ static void increment(uint32_t* count) { atomicAdd(count, 1); }

  template <class T>
  __device__ static T merge_all(T mine) {
    using AsWords = Lanes<uint32_t, sizeof(T) / 4>;
    __shared__ AsWords by_warp[kMostThreads / 32];
    for (int distance = 16; distance > 0; distance /= 2) {
      auto words = bits_as<AsWords>(mine);
      for (uint32_t& word : words.lane) word = __shfl_down_sync(~0U, word, distance);
      mine.merge(bits_as<T>(words));
    }
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = bits_as<AsWords>(mine);
    __syncthreads();
    auto all = bits_as<T>(by_warp[0]);
    for (uint32_t warp = 1; warp < blockDim.x / 32; ++warp) all.merge(bits_as<T>(by_warp[warp]));
    __syncthreads();
    return all;
  }
};

// Whether this is the last of `blocks` to come here. It then sees all that they wrote.
__device__ bool arrives_last(uint32_t* arrivals, uint32_t blocks) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(arrivals, blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last) != 0;
}

// The block that finishes last adds up the parts, which saves a second launch.
__global__ void __launch_bounds__(kMostThreads)
    score_batch(const __grid_constant__ ScoreLaunch launch) {
  score_part(launch, blockIdx.y, blockIdx.x, Block{});
  if (!arrives_last(launch.parts_done + blockIdx.y, gridDim.x)) return;
  add_parts(launch, blockIdx.y, Block{});
  if (arrives_last(launch.parts_done + gridDim.y, gridDim.y) && threadIdx.x == 0)
    advance_cursor(launch);
}

}  // namespace

void score(const ScoreLaunch& launch, cudaStream_t stream) {
  constexpr uint32_t kClassesPerThread = 8;
  uint32_t threads = 32;
  while (threads < kMostThreads && threads * kClassesPerThread < launch.classes) threads *= 2;
  score_batch<<<dim3(launch.parts(), launch.copies), threads, 0, stream>>>(launch);
}

}  // namespace jostle::cuda
