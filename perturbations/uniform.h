// Noise spread evenly from -`amplitude` to `amplitude`.
#pragma once

#include "perturbations/continuous.h"
#include "perturbations/noise.h"

namespace jostle {

struct Uniform : Noise {
  static constexpr const char* kName = "uniform";

  static Uniform parse(Fields& fields) { return {read(fields, "amplitude")}; }

  Effect effect(const Exposure& exposure) const { return effect_within(1, exposure); }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    add(signed_uniforms(site, 0), values, site);
  }
};

}  // namespace jostle
