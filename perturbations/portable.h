// What lets one function body serve the CPU and the GPU.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define JOSTLE_HD __host__ __device__ __forceinline__
// For rare branches, which would otherwise be copied into every unrolled lane.
#define JOSTLE_HD_COLD __host__ __device__ __noinline__ inline
#else
#define JOSTLE_HD [[gnu::always_inline]] inline
#define JOSTLE_HD_COLD [[gnu::noinline]] inline
#endif

// For a large function that is called, not copied. One build serves any x86-64 processor with the
// widest vectors that it has.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__CUDACC__)
#define JOSTLE_HD_VECTORISED \
  [[gnu::flatten, gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]] static
#else
#define JOSTLE_HD_VECTORISED JOSTLE_HD_COLD
#endif

// A GPU keeps an array in registers only if every index is a constant. A CPU wants the loop left
// whole, to vectorise it.
#ifdef __CUDA_ARCH__
#define JOSTLE_UNROLL _Pragma("unroll")
#define JOSTLE_KEEP_LOOP _Pragma("unroll 1")
#else
#define JOSTLE_UNROLL
#define JOSTLE_KEEP_LOOP
#endif

namespace jostle {

// The values that one GPU thread, or one pass of the CPU's vector loop, works on.
template <class T, int N>
struct Lanes {
  T lane[N];  // NOLINT(modernize-avoid-c-arrays): std::array is host-only

  JOSTLE_HD T& operator[](int index) { return lane[index]; }
  JOSTLE_HD const T& operator[](int index) const { return lane[index]; }
};

template <class T>
struct Items {
  const T* first = nullptr;
  uint32_t count = 0;
};

template <class To, class From>
JOSTLE_HD To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// How many parts it takes to hold the whole.
template <class T>
JOSTLE_HD constexpr T ceil_div(T whole, std::type_identity_t<T> part) {
  return (whole + part - 1) / part;
}

JOSTLE_HD bool is_finite(float value) {
  return (bits_as<uint32_t>(value) & 0x7f800000U) != 0x7f800000U;
}

// NaN passes through.
JOSTLE_HD float clamped(float value, float low, float high) {
  return value < low ? low : value > high ? high : value;
}

JOSTLE_HD uint32_t count_bits(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __popcll(bits);
#else
  return __builtin_popcountll(bits);
#endif
}

// The n-th lowest of the bits that are set, counted from 0, alone.
JOSTLE_HD uint32_t nth_set_bit(uint32_t bits, uint32_t n) {
  for (; n > 0; --n) bits &= bits - 1;
  return bits & -bits;
}

JOSTLE_HD uint32_t fetch_and_add(uint32_t* shared, uint32_t amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(shared, amount);
#else
  return __atomic_fetch_add(shared, amount, __ATOMIC_RELAXED);
#endif
}

// Division of numbers below 2^31 by a fixed divisor, as a multiplication and a shift.
class Divider {
 public:
  Divider() = default;
  explicit Divider(uint32_t divisor) : divisor_(divisor) {
    while ((uint64_t{1} << (shift_ - 31)) < divisor) ++shift_;
    multiplier_ = static_cast<uint32_t>(ceil_div(uint64_t{1} << shift_, divisor));
  }

  JOSTLE_HD uint32_t divisor() const { return divisor_; }
  JOSTLE_HD uint32_t quotient(uint32_t n) const {
    return static_cast<uint32_t>((uint64_t{n} * multiplier_) >> shift_);
  }
  JOSTLE_HD uint32_t remainder(uint32_t n) const { return n - quotient(n) * divisor_; }

 private:
  uint32_t divisor_ = 1;
  uint32_t multiplier_ = 1U << 31;
  uint32_t shift_ = 31;
};

}  // namespace jostle
