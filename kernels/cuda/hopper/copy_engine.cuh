// Hopper's tensor copy engine, and the barriers that tell when its copies have landed.
#pragma once

#include <cuda.h>

#include <cuda/ptx>

#include "kernels/cuda/hopper/tensor_cores.cuh"

namespace jostle::cuda {

namespace ptx = ::cuda::ptx;

// For values that are only moved.
inline CUtensorMapDataType plain_type(Math math) {
  return math <= Math::kBf16 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

// The copy engine rounds to TF32, where the tensor cores would truncate.
inline CUtensorMapDataType operand_type(Math math) {
  return math == Math::kTf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : plain_type(math);
}

struct Barrier {
  uint64_t state;

  __device__ void init(uint32_t arrivals) { ptx::mbarrier_init(&state, arrivals); }
  __device__ void arrive() { (void)ptx::mbarrier_arrive(&state); }
  // The phase then ends only once copies of this many bytes have landed too.
  __device__ void arrive_expecting(uint32_t bytes) {
    (void)ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                         &state, bytes);
  }
  __device__ void wait(uint32_t parity) {
    while (!ptx::mbarrier_try_wait_parity(&state, parity)) {
    }
  }
};

template <class... Coordinates>
__device__ __forceinline__ void load_box(void* to, const CUtensorMap& map, Barrier& barrier,
                                         Coordinates... at) {
  const int32_t coordinates[]{static_cast<int32_t>(at)...};
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, to, &map, coordinates,
                            &barrier.state);
}

// Loads one tap of successive windows, of which the first has its corner at (x, y) in `image`.
__device__ __forceinline__ void load_windows(void* to, const CUtensorMap& map, Barrier& barrier,
                                             int channel, int x, int y, int image, uint16_t tap_x,
                                             uint16_t tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
      "[%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&barrier)), "r"(channel), "r"(x), "r"(y), "r"(image),
      "h"(tap_x), "h"(tap_y)
      : "memory");
}

template <class... Coordinates>
__device__ __forceinline__ void store_box(const void* from, const CUtensorMap& map,
                                          Coordinates... at) {
  const int32_t coordinates[]{static_cast<int32_t>(at)...};
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, coordinates, from);
  ptx::cp_async_bulk_commit_group();
}

// Until all but this many of the thread's stores have been read from shared memory.
template <int kPending>
__device__ __forceinline__ void await_stores() {
  ptx::cp_async_bulk_wait_group_read(ptx::n32_t<kPending>{});
}

}  // namespace jostle::cuda
