// Each weight times one factor.
#pragma once

#include "perturbations/factor.h"
#include "perturbations/kind.h"

namespace jostle {

struct Scale : KindDefaults {
  static constexpr const char* kName = "scale";

  double factor;

  static Scale parse(Fields& fields) {
    return {{}, round_to_factor(fields.number("factor", kAnyNumber, kRequired))};
  }

  Effect effect(const Exposure& exposure) const {
    Effect effect{.reach = 0};
    effect.add_factor(factor, exposure.peak);
    return effect;
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& /*site*/) const {
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) values[i] = times_factor(values[i], factor);
  }
};

}  // namespace jostle
