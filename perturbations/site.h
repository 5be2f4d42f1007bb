#pragma once

#include "perturbations/draws.h"
#include "perturbations/float_formats.h"
#include "perturbations/geometry.h"

namespace jostle {

// Bits of one element that a trial strikes by count or from a list. A trial's hits are sorted.
struct Hit {
  uint32_t visit;  // see visit_number()
  uint32_t sample;
  uint32_t element;
  uint32_t bits;

  JOSTLE_HD bool operator<(const Hit& other) const {
    if (visit != other.visit) return visit < other.visit;
    return sample != other.sample ? sample < other.sample : element < other.element;
  }
};

// What a bit-level kind did to one element.
struct Flip {
  uint32_t visit;
  uint32_t element;
  uint32_t bits;  // those that read back wrong
  float before;
  float after;
};

struct FlipLog {
  Flip* entries = nullptr;
  uint32_t* count = nullptr;  // goes on past the capacity; null if no one is listening
  uint32_t capacity = 0;

  JOSTLE_HD void add(const Flip& flip) const {
    if (count == nullptr) return;
    const uint32_t position = fetch_and_add(count, 1);
    if (position < capacity) entries[position] = flip;
  }
};

inline constexpr uint32_t kTargetBits = 24;

// Names one perturbation's visit to one of its targets.
JOSTLE_HD uint32_t visit_number(uint32_t perturbation, uint32_t target) {
  return perturbation << kTargetBits | target;
}
JOSTLE_HD uint32_t target_of(uint32_t visit) { return visit & ((1U << kTargetBits) - 1); }
JOSTLE_HD uint32_t perturbation_of(uint32_t visit) { return visit >> kTargetBits; }

// All that a kind may know about the tensor and the trial.
struct Scene {
  Draws draws;
  uint32_t visit;
  Storage native;  // the tensor's dtype in the user's model
  const Geometry* geometry;
  const PeakGroups* groups;
  const float* measured;  // the peaks of the values as this stage receives them
  std::byte* prepared;    // the sums or the results that the kind's Preparation asked for
  const std::byte* arena;
  Items<Hit> hits;
  FlipLog log;
};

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

// A scene, and the elements of it that a kind is given. They all lie in one tile.
template <class Layout>
struct Site : Layout, Scene {
  using Layout::element;
  using Layout::kLanes;
  using Values = Lanes<float, kLanes>;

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

  // Calls `of_group` for as few lanes as the groups' shape allows.
  template <class OfGroup>
  JOSTLE_HD Values by_group(OfGroup of_group) const {
    constexpr int kRun = Layout::kContiguous ? kLanes : 4;
    Values values;
    const bool whole_runs = groups->keeps_together(*geometry, kRun);
    JOSTLE_UNROLL
    for (int lane = 0; lane < kLanes; lane += kRun) {
      const float first = of_group(groups->group_of(*geometry, element(lane)));
      JOSTLE_UNROLL
      for (int i = 0; i < kRun; ++i) values[lane + i] = first;
    }
    if (whole_runs) return values;
    JOSTLE_UNROLL
    for (int i = 0; i < kLanes; ++i) values[i] = of_group(groups->group_of(*geometry, element(i)));
    return values;
  }

  // The largest finite magnitude in each lane's group.
  JOSTLE_HD Values peaks() const {
    return by_group([this](uint32_t group) { return measured[group]; });
  }

  // Lanes past the end of the tensor read its last value.
  JOSTLE_HD Values read(const float* tensor) const {
    Values values;
    const uint32_t last = geometry->size - 1;
    JOSTLE_UNROLL
    for (int i = 0; i < kLanes; ++i) values[i] = tensor[element(i) < last ? element(i) : last];
    return values;
  }

  JOSTLE_HD void write(const Values& values, float* tensor) const {
    JOSTLE_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (element(i) < geometry->size) tensor[element(i)] = values[i];
    }
  }
};

using Quartet = Lanes<float, 4>;

template <int N>
JOSTLE_HD Quartet quartet_of(const Lanes<float, N>& lanes, int quad) {
  return {{lanes[4 * quad], lanes[4 * quad + 1], lanes[4 * quad + 2], lanes[4 * quad + 3]}};
}

template <int N>
JOSTLE_HD void set_quartet(Lanes<float, N>& lanes, int quad, const Quartet& values) {
  JOSTLE_UNROLL
  for (int i = 0; i < 4; ++i) lanes[4 * quad + i] = values[i];
}

}  // namespace jostle
