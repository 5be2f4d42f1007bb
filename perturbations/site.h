#pragma once

#include "perturbations/draws.h"
#include "perturbations/geometry.h"

namespace jostle {

// Which N elements a set of lanes holds: runs of four, QuadStride elements apart, so that one
// generator call serves each run and neighbouring GPU threads touch neighbouring memory.
template <int N, int QuadStride>
struct LaneLayout {
  static constexpr int kLanes = N;
  static constexpr int kQuads = N / 4;
  static constexpr bool kContiguous = QuadStride == 4;

  uint32_t first;

  JOSTLE_HD uint32_t element(int lane) const { return first + lane / 4 * QuadStride + lane % 4; }
};

// All that a kind may know about the values it is given.
template <class Layout>
struct Site : Layout {
  using Layout::element;
  using Layout::kLanes;
  using Values = Lanes<float, kLanes>;

  Draws draws;
  const Geometry* geometry;
  const float* measured;  // the peaks of the values as this stage receives them
  const std::byte* arena;

  JOSTLE_HD Lanes<uint32_t, kLanes> words(uint32_t use) const {
    Lanes<uint32_t, kLanes> words;
    JOSTLE_UNROLL
    for (int quad = 0; quad < Layout::kQuads; ++quad) {
      const Words drawn = draws.of_quad(element(4 * quad) / 4, use);
      JOSTLE_UNROLL
      for (int i = 0; i < 4; ++i) words[4 * quad + i] = drawn[i];
    }
    return words;
  }

  // The largest finite magnitude in each lane's group.
  JOSTLE_HD Values peaks(const PeakGroups& groups) const {
    Values peaks;
    JOSTLE_UNROLL
    for (int i = 0; i < kLanes; ++i) peaks[i] = measured[groups.group_of(*geometry, element(i))];
    return peaks;
  }
};

}  // namespace jostle
