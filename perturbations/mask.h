#pragma once

#include "perturbations/kind.h"

namespace jostle {

// Each weight times, or plus, the matching value in the user's file.
struct Mask : KindDefaults {
  static constexpr const char* kName = "mask";

  struct Layers {
    Slice<float> values;
    uint32_t count;  // one for all trials, or one for each
  };

  Slice<Layers> masks;  // by target
  bool adds;
  bool varies;
  float largest;  // magnitude
  float finest;   // the least distance from changing nothing, other than none

  static Mask parse(Fields& fields);

  Effect effect(const Exposure& exposure) const {
    return {adds ? exposure.peak + largest : exposure.peak * largest,
            adds ? finest / exposure.peak : finest, varies};
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const Layers& mask = masks.in(site.arena)[target_of(site.visit)];
    const auto given = site.read(mask.values.in(site.arena) +
                                 size_t{site.draws.trial % mask.count} * site.geometry->size);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i)
      values[i] = adds ? values[i] + given[i] : values[i] * given[i];
  }
};

}  // namespace jostle
