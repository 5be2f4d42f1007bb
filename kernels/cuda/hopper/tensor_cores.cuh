// Hopper's warpgroup matrix instructions: 128 threads add [64, k] × [N, k]ᵀ to sums that they hold,
// where k is 32 bytes of values. Lane l of warp w holds, as sums[4j + 2h + c], the result at row
// 16w + 8h + l/4 and column 8j + 2(l%4) + c.
#pragma once

#include "kernels/cuda/epilogue.cuh"

namespace jostle::cuda {

inline constexpr int kMultiprocessors = 132;

enum class Math : uint8_t { kFp16, kBf16, kTf32, kSplit };

inline Math math_of(const Layer& layer) {
  if (layer.storage == Storage::kFp32) return layer.tf32 ? Math::kTf32 : Math::kSplit;
  return layer.storage == Storage::kFp16 ? Math::kFp16 : Math::kBf16;
}

// How values lie in global memory.
template <Math kMath>
using Stored = std::conditional_t<kMath == Math::kFp16, Fp16,
                                  std::conditional_t<kMath == Math::kBf16, Bf16, Fp32>>;

// The tensor cores would truncate to TF32.
template <Math kMath, int N>
__device__ __forceinline__ Pack<Stored<kMath>, N> as_operand(Pack<Stored<kMath>, N> pack) {
  if constexpr (kMath == Math::kTf32) {
#pragma unroll
    for (int i = 0; i < N; ++i) asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(pack.words[i]) : "f"(pack[i]));
  }
  return pack;
}

// With the right matrix's rows in this order, each lane's sums are whole vectors of channels.
template <class T>
__device__ int channel_of_column(uint32_t column) {
  constexpr int kSpan = 4 * kVectorSize<T>;
  return column / kSpan * kSpan + column % 8 / 2 * kVectorSize<T> + column % kSpan / 8 * 2 +
         column % 2;
}

// Two fp32 values as three pairs of bf16 whose sums are exactly those values, largest piece first.
// NaN and Inf go in the last piece, which meets only the other factor's first: a zero in a lower
// piece would turn an Inf into NaN.
__device__ __forceinline__ Lanes<uint32_t, 3> split(float first, float second) {
  const auto cut = [](float value) {
    return is_finite(value) ? bits_as<uint32_t>(value) & 0xffff0000U : 0;
  };
  const auto rounded = [](float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  };
  const uint32_t top[2]{cut(first), cut(second)};
  const float rest[2]{first - bits_as<float>(top[0]), second - bits_as<float>(top[1])};
  const uint32_t middle = rounded(is_finite(first) ? rest[0] : 0, is_finite(second) ? rest[1] : 0);
  return {{__byte_perm(top[0], top[1], 0x7632), middle,
           rounded(rest[0] - bits_as<float>(middle << 16),
                   rest[1] - bits_as<float>(middle & 0xffff0000U))}};
}

// Which pieces are multiplied, smallest product first. The three left out are below fp32's last
// bit.
inline constexpr int kSplitProducts = 6;
__device__ constexpr int left_piece(int product) {
  return product == 0 ? 2 : product == 2 || product == 3 ? 1 : 0;
}
__device__ constexpr int right_piece(int product) {
  return product == 1 ? 2 : product == 2 || product == 4 ? 1 : 0;
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// A matrix in shared memory, made of blocks of 8 rows by 16 bytes that are this far apart.
__device__ __forceinline__ uint64_t blocked_matrix(uint32_t address, uint32_t along_row,
                                                   uint32_t down) {
  return address >> 4 | along_row >> 4 << 16 | uint64_t{down >> 4} << 32;
}

// One whose rows are 64 or 128 bytes, as the copy engine swizzles them.
__device__ __forceinline__ uint64_t swizzled_matrix(uint32_t address, uint32_t row_bytes) {
  return blocked_matrix(address, 16, 8 * row_bytes) | uint64_t{row_bytes == 128 ? 1U : 2U} << 62;
}

#define JOSTLE_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define JOSTLE_SUMS_8(i) JOSTLE_SUMS_4(i), JOSTLE_SUMS_4(i + 4)
#define JOSTLE_SUMS_16(i) JOSTLE_SUMS_8(i), JOSTLE_SUMS_8(i + 8)
#define JOSTLE_SUMS_32(i) JOSTLE_SUMS_16(i), JOSTLE_SUMS_16(i + 16)
#define JOSTLE_SUMS_64(i) JOSTLE_SUMS_32(i), JOSTLE_SUMS_32(i + 32)
#define JOSTLE_NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define JOSTLE_NAMES_16 JOSTLE_NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define JOSTLE_NAMES_32 \
  JOSTLE_NAMES_16       \
  ","                   \
  "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define JOSTLE_NAMES_64                                              \
  JOSTLE_NAMES_32                                                    \
  ","                                                                \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47," \
  "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"

// The operands after the sums are `adds` and then the two matrices, which `matrices` names.
#define JOSTLE_WGMMA(count, columns, types, matrices, options, ...)                                \
  if constexpr (kSums == count) {                                                                  \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %" #count                                          \
                 ", 0; wgmma.mma_async.sync.aligned.m64n" #columns types " {" JOSTLE_NAMES_##count \
                 "}, " matrices ", p, " options ";}"                                               \
                 : JOSTLE_SUMS_##count(0)                                                          \
                 : "r"(int{adds}), __VA_ARGS__);                                                   \
  }

#define JOSTLE_WGMMA_ON_SHARED(types, options)                            \
  JOSTLE_WGMMA(8, 16, types, "%9, %10", options, "l"(left), "l"(right))   \
  JOSTLE_WGMMA(16, 32, types, "%17, %18", options, "l"(left), "l"(right)) \
  JOSTLE_WGMMA(32, 64, types, "%33, %34", options, "l"(left), "l"(right)) \
  JOSTLE_WGMMA(64, 128, types, "%65, %66", options, "l"(left), "l"(right))

// Starts a product. Unless it `adds`, it replaces the sums.
template <Math kMath, int kSums>
__device__ __forceinline__ void multiply(Lanes<float, kSums>& sums, uint64_t left, uint64_t right,
                                         bool adds) {
  if constexpr (kMath == Math::kFp16) {
    JOSTLE_WGMMA_ON_SHARED("k16.f32.f16.f16", "1, 1, 0, 0")
  } else if constexpr (kMath == Math::kTf32) {
    JOSTLE_WGMMA_ON_SHARED("k8.f32.tf32.tf32", "1, 1")
  } else {
    JOSTLE_WGMMA_ON_SHARED("k16.f32.bf16.bf16", "1, 1, 0, 0")
  }
}

// kByColumn is for a right matrix that lies as [k, N].
enum class Right : uint8_t { kByRow, kByColumn };

#define JOSTLE_MATRICES \
  "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "n"(static_cast<int>(kRight))
#define JOSTLE_WGMMA_ON_REGISTERS(types)                                              \
  JOSTLE_WGMMA(16, 32, types, "{%17,%18,%19,%20}, %21", "1, 1, %22", JOSTLE_MATRICES) \
  JOSTLE_WGMMA(32, 64, types, "{%33,%34,%35,%36}, %37", "1, 1, %38", JOSTLE_MATRICES) \
  JOSTLE_WGMMA(64, 128, types, "{%65,%66,%67,%68}, %69", "1, 1, %70", JOSTLE_MATRICES)

// With the left matrix as 16-bit pairs in registers, which lie as its first 8 sums would.
template <Math kMath, Right kRight = Right::kByRow, int kSums>
__device__ __forceinline__ void multiply(Lanes<float, kSums>& sums, const Lanes<uint32_t, 4>& left,
                                         uint64_t right, bool adds) {
  static_assert(kSums >= 16);
  if constexpr (kMath == Math::kFp16) {
    JOSTLE_WGMMA_ON_REGISTERS("k16.f32.f16.f16")
  } else {
    JOSTLE_WGMMA_ON_REGISTERS("k16.f32.bf16.bf16")
  }
}

// Keeps the compiler from moving any use of the sums across this point.
template <int kSums>
__device__ __forceinline__ void pin(Lanes<float, kSums>& sums) {
#pragma unroll
  for (float& sum : sums.lane) asm volatile("" : "+f"(sum)::"memory");
}
__device__ __forceinline__ void pin(Lanes<uint32_t, 4>& left) {
#pragma unroll
  for (uint32_t& pair : left.lane) asm volatile("" : "+r"(pair)::"memory");
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
__device__ __forceinline__ void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until no more than this many groups of products are unfinished.
template <int kPending>
__device__ __forceinline__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Lets the tensor cores and the copy engine see what this thread wrote to shared memory.
__device__ __forceinline__ void publish_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A barrier for one warpgroup alone.
__device__ __forceinline__ void sync_warpgroup() {
  asm volatile("bar.sync %0, 128;" ::"r"(threadIdx.x / 128 + 1) : "memory");
}

}  // namespace jostle::cuda
