#pragma once

#include <vector>

#include "perturbations/effect.h"

namespace jostle {

// A pass over a stage's input that each trial makes before the stage can apply.
enum class Preparation : uint8_t {
  kNone,
  kSums,      // if wants_sums(), tally() gives two sums for each physical array
  kFunction,  // expose() writes the arguments of the user's function, which then runs
};

// One trial's request for the faults that are placed by count or from a list.
struct HitOrder {
  uint64_t key;
  uint32_t perturbation;
  uint32_t trial;
  uint32_t samples;  // 1 for weights
  const std::byte* arena;
};

// A kind derives from this and hides what it needs to. It also has:
//   static constexpr const char* kName;
//   static Kind parse(Fields&);
//   Effect effect(const Exposure&) const;
//   template <class Site> JOSTLE_HD void apply(typename Site::Values&, const Site&) const;
struct KindDefaults {
  // Too much code to repeat for every lane of a GPU thread.
  static constexpr bool kHeavy = false;

  // Most trials leave most tiles alone, and touches() tells which. Such a kind also has
  //   template <class Site> JOSTLE_HD uint32_t suspect_quads(const Site&) const;
  // with a bit for each quad of lanes on which apply() may do more than store().
  static constexpr bool kSparse = false;

  static constexpr Preparation kPreparation = Preparation::kNone;

  // Among kinds of one name, the first that suits the user's values is taken.
  static bool suits(Fields& /*fields*/) { return true; }

  static PeakGroups peak_groups() { return {}; }

  // False promises that, on this tile in this trial, apply() does no more than store().
  JOSTLE_HD static bool touches(const Scene& /*scene*/, uint32_t /*tile*/) { return true; }

  // What happens to values where there is no fault: rounding to the format that holds them.
  template <class Site>
  JOSTLE_HD void store(typename Site::Values& /*values*/, const Site& /*site*/) const {}

  static uint64_t most_hits() { return 0; }  // in one trial, or one sample of it
  static void list_hits(const HitOrder& /*order*/, std::vector<Hit>& /*hits*/) {}
};

}  // namespace jostle
