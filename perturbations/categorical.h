// Choosing among outcomes of given probability. The choice is made on a 96-bit uniform, whose
// lower 64 bits are drawn only when the first word ties with a boundary.
#pragma once

#include "perturbations/fields.h"
#include "perturbations/site.h"

namespace jostle {

// An outcome takes the uniforms from its boundary up to the next one.
struct Boundary {
  uint32_t high;
  uint32_t outcome;  // its position in the user's list
  uint64_t low;
};

// Checks the probabilities. Outcomes that cannot happen get no boundary.
std::vector<Boundary> boundaries_of(const std::vector<double>& probabilities, Fields& fields,
                                    const std::string& key);

// The position in `boundaries` that an element's uniform falls at.
JOSTLE_HD_COLD uint32_t pick_exactly(const Boundary* boundaries, uint32_t count, Draws draws,
                                     uint32_t element, uint32_t use, uint32_t word) {
  uint32_t below = 0;
  for (uint32_t above = count; above - below > 1;) {
    const uint32_t middle = (below + above) / 2;
    bool reached = word > boundaries[middle].high;
    if (word == boundaries[middle].high) {
      const Words more = draws.of_element(element, use);
      reached = (uint64_t{more[0]} << 32 | more[1]) >= boundaries[middle].low;
    }
    (reached ? below : above) = middle;
  }
  return below;
}

template <class Site>
JOSTLE_HD Lanes<uint32_t, Site::kLanes> pick(const Boundary* boundaries, uint32_t count,
                                             const Site& site, uint32_t use) {
  constexpr uint32_t kMostScanned = 32;
  const auto words = site.words(use);
  Lanes<uint32_t, Site::kLanes> picks{};
  uint32_t undecided = count > kMostScanned ? 1 : 0;
  for (uint32_t next = 1; next < (count > kMostScanned ? 0 : count); ++next) {
    const uint32_t high = boundaries[next].high;
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      picks[i] = words[i] > high ? next : picks[i];
      undecided |= words[i] == high ? 1 : 0;
    }
  }
  if (undecided != 0) {
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      picks[i] = pick_exactly(boundaries, count, site.draws, site.element(i), use, words[i]);
    }
  }
  return picks;
}

}  // namespace jostle
