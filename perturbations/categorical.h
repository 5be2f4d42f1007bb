// Choosing among outcomes of given probability, on a 96-bit uniform. Each outcome owns a whole
// number of values of the first word. The fractions left over lie together in the first few values,
// so one comparison tells when the other 64 bits must be drawn.
#pragma once

#include <vector>

#include "perturbations/draws.h"
#include "perturbations/fields.h"

namespace jostle {

// An outcome takes the uniforms from its boundary up to the next one.
struct Boundary {
  uint32_t high;
  uint32_t outcome;  // its position in the user's list
  uint64_t low;
};

// Refuses probabilities that do not sum to 1 or are too small to draw.
void check_probabilities(const std::vector<double>& probabilities, Fields& fields,
                         const std::string& key);

struct Categorical {
  Slice<Boundary> boundaries;
  uint32_t fractions;  // how many of them come before the first whole one

  static Categorical of(const std::vector<double>& probabilities, Arena& arena);

  // The outcome of an element whose first word is `word`.
  JOSTLE_HD_COLD uint32_t pick_exactly(const std::byte* arena, Draws draws, uint32_t element,
                                       uint32_t use, uint32_t word) const {
    const Boundary* all = boundaries.in(arena);
    uint64_t low = 0;
    if (word < all[fractions].high) {
      const Words more = draws.of_element(element, use);
      low = uint64_t{more[0]} << 32 | more[1];
    }
    uint32_t below = 0;
    for (uint32_t above = boundaries.size; above - below > 1;) {
      const uint32_t middle = (below + above) / 2;
      const bool reached =
          word != all[middle].high ? word > all[middle].high : low >= all[middle].low;
      (reached ? below : above) = middle;
    }
    return all[below].outcome;
  }

  // For each lane, the entry of `by_outcome` that it draws.
  template <class T, class Site>
  JOSTLE_HD Lanes<T, Site::kLanes> pick(const T* by_outcome, const Site& site, uint32_t use) const {
    constexpr uint32_t kMostScanned = 32;
    const auto words = site.words(use);
    const Boundary* whole = boundaries.in(site.arena) + fractions;
    const uint32_t count = boundaries.size - fractions;
    Lanes<T, Site::kLanes> picks;
    const T first = by_outcome[whole[0].outcome];
    uint32_t least = UINT32_MAX;
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      picks[i] = first;
      least = words[i] < least ? words[i] : least;
    }
    if (least < whole[0].high || count > kMostScanned) {
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) {
        picks[i] = by_outcome[pick_exactly(site.arena, site.draws, site.element(i), use, words[i])];
      }
      return picks;
    }
    for (uint32_t next = 1; next < count; ++next) {
      const uint32_t high = whole[next].high;
      const T value = by_outcome[whole[next].outcome];
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) picks[i] = words[i] >= high ? value : picks[i];
    }
    return picks;
  }
};

}  // namespace jostle
