// The tensor cores as one warp uses them, from its registers. Lane l holds rows l/4 and l/4 + 8 of
// the left matrix and of the sums, and row l/4 of the right matrix.
#pragma once

#include "kernels/cuda/hopper/tensor_cores.cuh"

namespace jostle::cuda {

// Adds [16, k] × [8, k]ᵀ, where k is half of each lane's vectors.
template <Math kMath>
__device__ __forceinline__ void multiply_in_warp(float* upper_sums, float* lower_sums,
                                                 const uint32_t* upper, const uint32_t* lower,
                                                 const uint32_t* right) {
#define JOSTLE_MMA(types)                                                                    \
  asm("mma.sync.aligned." types ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(upper_sums[0]), "+f"(upper_sums[1]), "+f"(lower_sums[0]), "+f"(lower_sums[1])   \
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(right[0]), "r"(right[1]))
  if constexpr (kMath == Math::kFp16) {
    JOSTLE_MMA("m16n8k16.row.col.f32.f16.f16");
  } else if constexpr (kMath == Math::kBf16) {
    JOSTLE_MMA("m16n8k16.row.col.f32.bf16.bf16");
  } else {
    JOSTLE_MMA("m16n8k8.row.col.f32.tf32.tf32");
  }
}

}  // namespace jostle::cuda
