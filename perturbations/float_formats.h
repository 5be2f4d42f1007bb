#pragma once

#include "perturbations/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace jostle {

// How a tensor's values lie in memory.
enum class Storage : uint8_t { kFp32, kFp16, kBf16 };

JOSTLE_HD uint32_t bytes_of(Storage storage) { return storage == Storage::kFp32 ? 4 : 2; }

struct Fp16 {
  uint16_t bits;

#ifdef __CUDACC__
  JOSTLE_HD static Fp16 nearest(float value) { return {__half_as_ushort(__float2half_rn(value))}; }
  JOSTLE_HD float value() const { return __half2float(__ushort_as_half(bits)); }
#else
  JOSTLE_HD static Fp16 nearest(float value) {
    return {bits_as<uint16_t>(static_cast<_Float16>(value))};
  }
  JOSTLE_HD float value() const { return static_cast<float>(bits_as<_Float16>(bits)); }
#endif
};

struct Bf16 {
  uint16_t bits;

  JOSTLE_HD static Bf16 nearest(float value) {
    const auto wide = bits_as<uint32_t>(value);
    const uint32_t rounded = (wide + 0x7fffU + (wide >> 16 & 1U)) >> 16;
    const uint32_t nan = wide >> 16 | ((wide & 0xffffU) != 0 ? 0x40U : 0U);
    return {static_cast<uint16_t>((wide & 0x7fffffffU) > 0x7f800000U ? nan : rounded)};
  }
  JOSTLE_HD float value() const { return bits_as<float>(uint32_t{bits} << 16); }
};

struct Fp32 {
  float held;

  JOSTLE_HD static Fp32 nearest(float value) { return {value}; }
  JOSTLE_HD float value() const { return held; }
};

// Calls `visitor` with a value of the type that `storage` names.
template <class Visitor>
JOSTLE_HD void with_type(Storage storage, Visitor&& visitor) {
  if (storage == Storage::kFp32) {
    visitor(Fp32{});
  } else if (storage == Storage::kFp16) {
    visitor(Fp16{});
  } else {
    visitor(Bf16{});
  }
}

}  // namespace jostle
