#pragma once

#include "perturbations/portable.h"

namespace jostle {

// What one GPU block or one CPU task handles. Rare faults are drawn tile by tile, so stored
// results depend on it.
inline constexpr uint32_t kTileElements = 4096;

// Which output channel each element of a tensor feeds. Elements are numbered in resident order.
struct Geometry {
  uint32_t size = 0;
  uint32_t channels = 1;
  Divider stride;     // elements from one channel to the next
  Divider axis;       // length of the channel axis
  Divider partition;  // elements per group of a transposed convolution, else the whole tensor

  JOSTLE_HD uint32_t channel_of(uint32_t element) const {
    return axis.remainder(stride.quotient(element)) + partition.quotient(element) * axis.divisor();
  }

  // The element's position among those of its channel.
  JOSTLE_HD uint32_t input_of(uint32_t element) const {
    return axis.quotient(stride.quotient(partition.remainder(element))) * stride.divisor() +
           stride.remainder(element);
  }
};

enum class PeakScope : uint8_t { kNone, kTensor, kChannel, kCrossbar };

// The elements that share one largest magnitude, for kinds that scale by it.
struct PeakGroups {
  PeakScope scope = PeakScope::kNone;
  Divider crossbar;  // its inputs, and its outputs

  JOSTLE_HD uint32_t count(const Geometry& geometry) const {
    if (scope == PeakScope::kCrossbar) {
      return crossbars_for(geometry.channels) * crossbars_for(geometry.size / geometry.channels);
    }
    return scope == PeakScope::kChannel ? geometry.channels : scope == PeakScope::kTensor ? 1 : 0;
  }

  JOSTLE_HD uint32_t group_of(const Geometry& geometry, uint32_t element) const {
    if (scope < PeakScope::kChannel) return 0;
    const uint32_t inside = element < geometry.size ? element : geometry.size - 1;
    const uint32_t channel = geometry.channel_of(inside);
    if (scope == PeakScope::kChannel) return channel;
    return crossbar.quotient(geometry.input_of(inside)) * crossbars_for(geometry.channels) +
           crossbar.quotient(channel);
  }

  // The physical array that a group lies on: its crossbar, or else one for the whole tensor.
  JOSTLE_HD uint32_t array_of(uint32_t group) const {
    return scope == PeakScope::kCrossbar ? group : 0;
  }

  // Whether every aligned run of this many elements lies in one group.
  JOSTLE_HD bool keeps_together(const Geometry& geometry, uint32_t run) const {
    return scope < PeakScope::kChannel ||
           (geometry.stride.divisor() % run == 0 &&
            (scope == PeakScope::kChannel || crossbar.divisor() % run == 0));
  }

 private:
  JOSTLE_HD uint32_t crossbars_for(uint32_t lines) const {
    return crossbar.quotient(lines - 1) + 1;
  }
};

}  // namespace jostle
