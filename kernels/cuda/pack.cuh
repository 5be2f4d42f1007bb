// Neighbouring values that move in one access and convert two at a time.
#pragma once

#include <cuda_bf16.h>

#include <functional>
#include <type_traits>

#include "perturbations/float_formats.h"

namespace jostle::cuda {

// Held as words, since the compiler would take 16-bit members apart and load each by itself.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  static constexpr int kWords = N * sizeof(T) / 4;

  Lanes<uint32_t, kWords> words;

  __device__ static Pack at(const void* address) {
    return bits_as<Pack>(Access(*static_cast<const Access*>(address)));
  }
  __device__ void store(void* address) const {
    *static_cast<Access*>(address) = bits_as<Access>(*this);
  }

  // To global memory. The compiler would make a branch of each condition.
  __device__ void store_if(bool wanted, void* address) const {
#define JOSTLE_STORE_IF(form, ...)                                                                \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global." form ";}" ::"r"(int{wanted}), \
               __VA_ARGS__)
    if constexpr (kWords == 1) {
      JOSTLE_STORE_IF("b32 [%1], %2", "l"(address), "r"(words[0]));
    } else if constexpr (kWords == 2) {
      JOSTLE_STORE_IF("v2.b32 [%1], {%2, %3}", "l"(address), "r"(words[0]), "r"(words[1]));
    } else {
      JOSTLE_STORE_IF("v4.b32 [%1], {%2, %3, %4, %5}", "l"(address), "r"(words[0]), "r"(words[1]),
                      "r"(words[2]), "r"(words[3]));
    }
  }

  // Of the N values from `first` on.
  template <int M>
  __device__ static Pack nearest(const Lanes<float, M>& values, int first = 0) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const int at = first + i * N / kWords;
      if constexpr (std::is_same_v<T, Fp16>) {
        pack.words[i] = bits_as<uint32_t>(__floats2half2_rn(values[at], values[at + 1]));
      } else if constexpr (std::is_same_v<T, Bf16>) {
        pack.words[i] = bits_as<uint32_t>(__floats2bfloat162_rn(values[at], values[at + 1]));
      } else {
        pack.words[i] = bits_as<uint32_t>(values[at]);
      }
    }
    return pack;
  }

  __device__ float operator[](int i) const {
    const uint32_t word = words[i * kWords / N];
    if constexpr (std::is_same_v<T, Fp16>) {
      const auto pair = bits_as<__half2>(word);
      return i % 2 == 0 ? __low2float(pair) : __high2float(pair);
    } else if constexpr (std::is_same_v<T, Bf16>) {
      return bits_as<float>(i % 2 == 0 ? word << 16 : word & 0xffff0000U);
    } else {
      return bits_as<float>(word);
    }
  }

  __device__ Lanes<float, N> values() const {
    Lanes<float, N> wide;
#pragma unroll
    for (int i = 0; i < N; ++i) wide[i] = (*this)[i];
    return wide;
  }

 private:
  using Access =
      std::conditional_t<kWords == 1, uint32_t, std::conditional_t<kWords == 2, uint2, uint4>>;
};

// The widest access.
template <class T>
inline constexpr int kVectorSize = 16 / sizeof(T);
template <class T>
using Vector = Pack<T, kVectorSize<T>>;

// first + steps × stride in global memory, as one instruction where the compiler would take
// several.
template <class T>
__device__ __forceinline__ T* stepped(T* first, int steps, int stride) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(first) : "r"(steps), "r"(stride * int{sizeof(T)}));
  __builtin_assume(__isGlobal(first));
  return first;
}

// The block calls write(i, read(i)) for each i below `count`. A thread's reads overlap.
template <class Read, class Write>
__device__ __forceinline__ void copy_in_block(uint32_t count, Read read, Write write) {
  constexpr int kAtOnce = 9;
  const uint32_t threads = blockDim.x * blockDim.y;
  for (uint32_t first = threadIdx.y * blockDim.x + threadIdx.x; first < count;
       first += kAtOnce * threads) {
    Lanes<decltype(read(0)), kAtOnce> held;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) held[i] = read(min(first + i * threads, count - 1));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * threads < count) write(first + i * threads, held[i]);
    }
  }
}

// Bit i of the lowest `count` says whether first + i is in [0, size).
__device__ inline uint32_t bits_inside(int first, int size, int count) {
  return ((1U << min(max(size - first, 0), count)) - 1) & (~0U << min(max(-first, 0), count));
}

// Combines the values of each kLanes neighbouring lanes, and gives all of them the result.
template <int kLanes, class Combine>
__device__ float over_lanes(float value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

// Unlike fmaxf, this passes NaN on.
__device__ inline float larger(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

template <class T, int N>
__device__ Pack<T, N> larger(Pack<T, N> a, const Pack<T, N>& b) {
  using Word = std::conditional_t<std::is_same_v<T, Fp16>, __half2, __nv_bfloat162>;
#pragma unroll
  for (int i = 0; i < a.kWords; ++i) {
    if constexpr (sizeof(T) == 2) {
      a.words[i] =
          bits_as<uint32_t>(__hmax2_nan(bits_as<Word>(a.words[i]), bits_as<Word>(b.words[i])));
    } else {
      a.words[i] = bits_as<uint32_t>(larger(a[i], b[i]));
    }
  }
  return a;
}

// Values that are read one by one. Nothing waits for them until they are packed.
template <class T, int N = kVectorSize<T>>
class Gathered {
 public:
  Gathered() = default;

  // Value i is read from address(i) where is_there(i), and is zero elsewhere.
  template <class IsThere, class Address>
  __device__ __forceinline__ Gathered(IsThere is_there, Address address) {
    using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
#pragma unroll
    for (int i = 0; i < N; ++i)
      bits_[i] = is_there(i) ? *reinterpret_cast<const Bits*>(address(i)) : 0;
  }

  __device__ Pack<T, N> packed() const {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < pack.kWords; ++i) {
      if constexpr (sizeof(T) == 2) {
        pack.words[i] = __byte_perm(bits_[2 * i], bits_[2 * i + 1], 0x5410);
      } else {
        pack.words[i] = bits_[i];
      }
    }
    return pack;
  }

 private:
  Lanes<uint32_t, N> bits_;
};

}  // namespace jostle::cuda
