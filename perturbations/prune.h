#pragma once

#include "perturbations/continuous.h"
#include "perturbations/kind.h"

namespace jostle {

// Sets a share of the weights to zero: each by chance, or those of least magnitude.
struct Prune : KindDefaults {
  static constexpr const char* kName = "prune";

  // Magnitudes up to this go; at it, only those of elements before `element`.
  struct Cut {
    float magnitude;
    uint32_t element;
  };

  double amount;
  Slice<Cut> cuts;  // by target; empty for random pruning
  bool random;

  static Prune parse(Fields& fields);

  Effect effect(const Exposure& exposure) const {
    return {exposure.peak, amount > 0 ? 1 : kInfinity, random && amount > 0 && amount < 1};
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    if (random) {
      const auto chosen = happens(amount, site, 0);
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] = chosen[i] != 0 ? 0 : values[i];
      return;
    }
    const Cut cut = cuts.in(site.arena)[target_of(site.visit)];
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      const float size = fabsf(values[i]);
      const bool goes =
          (size < cut.magnitude) | ((size == cut.magnitude) & (site.element(i) < cut.element));
      values[i] = goes ? 0 : values[i];
    }
  }
};

}  // namespace jostle
