#pragma once

#include "perturbations/portable.h"

namespace jostle {

// Which output channel each element of a tensor feeds. Elements are numbered in resident order.
struct Geometry {
  uint32_t size = 0;
  uint32_t channels = 1;
  Divider stride;     // elements from one channel to the next
  Divider axis;       // length of the channel axis
  Divider partition;  // elements per group of a transposed convolution, else the whole tensor

  JOSTLE_HD uint32_t channel_of(uint32_t element) const {
    const uint32_t inside = element < size ? element : size - 1;
    return axis.remainder(stride.quotient(inside)) + partition.quotient(inside) * axis.divisor();
  }
};

// The elements that share one largest magnitude, for kinds that scale by it.
enum class PeakScope : uint8_t { kNone, kTensor, kChannel };

struct PeakGroups {
  PeakScope scope = PeakScope::kNone;

  JOSTLE_HD uint32_t count(const Geometry& geometry) const {
    return scope == PeakScope::kChannel ? geometry.channels : scope == PeakScope::kTensor ? 1 : 0;
  }
  JOSTLE_HD uint32_t group_of(const Geometry& geometry, uint32_t element) const {
    return scope == PeakScope::kChannel ? geometry.channel_of(element) : 0;
  }
};

}  // namespace jostle
