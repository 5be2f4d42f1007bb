// Normal noise with standard deviation `sigma`.
#pragma once

#include "perturbations/continuous.h"
#include "perturbations/noise.h"

namespace jostle {

struct Gaussian : Noise {
  static constexpr const char* kName = "gaussian";

  static Gaussian parse(Fields& fields) { return {read(fields, "sigma")}; }

  Effect effect(const Exposure& exposure) const { return effect_within(kLargestNormal, exposure); }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    add(standard_normals(site, 0), values, site);
  }
};

}  // namespace jostle
