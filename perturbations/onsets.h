// Rare faults at the cost of their number. Every slot of every element (a bit, a cell) has an
// exponential onset time, and is faulty if that comes before the hazard, -log(1 - rate). So slots
// fail independently, and the faults at one rate are among those at any higher rate. The times are
// drawn from the top down: a tile's earliest, then each element's, then its slots' in turn. An
// exponential has no memory, so each is the one above it plus a fresh draw.
#pragma once

#include "perturbations/fields.h"
#include "perturbations/site.h"

namespace jostle {

// -log(1 - u) for u from 0 up to 1, in operations that every device rounds alike.
JOSTLE_HD_COLD double exponential_of(double u) {
  constexpr double kRootHalf = 0.7071067811865476;
  double ratio = u / (2 - u);
  double halvings = 0;
  if (1 - u < kRootHalf) {
    double rest = u < 1 ? 1 - u : 0x1p-54;
    for (; rest < kRootHalf; rest *= 2) ++halvings;
    ratio = (1 - rest) / (1 + rest);
  }
  constexpr Lanes<double, 10> kInverses{
      {1 / 19.0, 1 / 17.0, 1 / 15.0, 1 / 13.0, 1 / 11.0, 1 / 9.0, 1 / 7.0, 1 / 5.0, 1 / 3.0, 1}};
  double series = 0;
  JOSTLE_UNROLL
  for (int i = 0; i < 10; ++i) series = series * (ratio * ratio) + kInverses[i];
  return 2 * ratio * series + halvings * 0.6931471805599453;
}

JOSTLE_HD double uniform_of(uint32_t high, uint32_t low) {
  return (static_cast<double>(uint64_t{high} << 32 | low) + 0.5) * 0x1p-64;
}

// Refuses a rate that is too small to draw.
double hazard_of(double rate, Fields& fields, const std::string& key);

// The faults of one tile in one plane. Planes are independent, like the copies of a memory.
class Onsets {
 public:
  JOSTLE_HD Onsets(double hazard, uint32_t slots, const Draws& draws, uint32_t element,
                   uint32_t plane)
      : slots_(slots), plane_(plane) {
    const uint32_t tile = element / kTileElements;
    const Words drawn = draws.of_element(tile, plane | kTileUse);
    const double uniform = uniform_of(drawn[0], drawn[1]);
    const double tile_slots = static_cast<double>(slots) * kTileElements;
    // An exponential is never below its uniform, which spares most tiles the logarithm.
    if (uniform >= hazard * tile_slots) return;
    left_ = hazard - exponential_of(uniform) / tile_slots;
    earliest_ = tile * kTileElements + drawn[2] % kTileElements;
    const double bound = left_ * slots * 0x1p32;
    bound_ = bound >= 0x1p32 ? UINT32_MAX : bound > 0 ? static_cast<uint32_t>(bound) : 0;
  }

  JOSTLE_HD bool any() const { return left_ > 0; }

  // `word` is the element's in this plane. False means that it has no fault.
  JOSTLE_HD bool may_strike(uint32_t element, uint32_t word) const {
    // NOLINTNEXTLINE(readability-implicit-bool-conversion): a branch would not vectorise
    return (word <= bound_) | (element == earliest_);
  }

  // A bit for each quad of lanes that may hold a fault.
  template <class Site>
  JOSTLE_HD uint32_t suspect_quads(const Site& site) const {
    if (!any()) return 0;
    const auto words = site.words(plane_);
    uint32_t quads = 0;
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      quads |= (may_strike(site.element(i), words[i]) ? 1U : 0U) << (i / 4);
    }
    return quads;
  }

  // Which of `candidates`, a bit for each slot, are faulty in one element.
  JOSTLE_HD uint32_t faults(const Draws& draws, uint32_t element, uint32_t word,
                            uint32_t candidates) const {
    if (!any() || !may_strike(element, word)) return 0;
    double left = left_;
    uint32_t faulty = 0;
    Words drawn = draws.of_element(element, plane_);
    if (element != earliest_) left -= exponential_of(uniform_of(word, drawn[0])) / slots_;
    for (uint32_t sound = slots_; left > 0; --sound) {
      faulty |= nth_set_bit(candidates & ~faulty,
                            static_cast<uint32_t>(uint64_t{drawn[1]} * sound >> 32));
      const double uniform = uniform_of(drawn[2], drawn[3]);
      if (sound == 1 || uniform >= left * (sound - 1)) break;
      left -= exponential_of(uniform) / (sound - 1);
      drawn = draws.of_element(element, plane_ | sound << kSlotShift);
    }
    return faulty;
  }

 private:
  static constexpr uint32_t kSlotShift = 8;
  static constexpr uint32_t kTileUse = 1U << 16;

  uint32_t slots_;
  uint32_t plane_;
  double left_ = 0;  // of the hazard, after the tile's earliest onset
  uint32_t earliest_ = 0;
  uint32_t bound_ = 0;
};

// Replaces each quad of `values` that has a bit in `quads` by what `strike(quad)` returns.
template <int N, class Strike>
JOSTLE_HD void strike_quads(Lanes<float, N>& values, uint32_t quads, Strike strike) {
  if (quads == 0) return;
  JOSTLE_UNROLL
  for (int quad = 0; quad < N / 4; ++quad) {
    if ((quads >> quad & 1U) != 0) set_quartet(values, quad, strike(quad));
  }
}

}  // namespace jostle
