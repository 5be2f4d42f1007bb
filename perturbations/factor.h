// A factor has fp32's 24 significant bits and a free exponent, so that 0.01 · 2^128 is finite.
#pragma once

#include "perturbations/portable.h"

namespace jostle {

inline double round_to_factor(double value) {
  if (!std::isfinite(value)) return value;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(static_cast<double>(static_cast<float>(fraction)), exponent);
}

// Whether a plain fp32 product gives the same result, which is far cheaper on most GPUs.
inline bool fits_float(double factor) { return static_cast<float>(factor) == factor; }

// The product of two 24-bit numbers is exact in a double, so this rounds once.
JOSTLE_HD float times_factor(float value, double factor) {
  return static_cast<float>(static_cast<double>(value) * factor);
}

}  // namespace jostle
