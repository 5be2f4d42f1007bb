#pragma once

#include "perturbations/continuous.h"
#include "perturbations/kind.h"

namespace jostle {

// Each weight times exp(mu + sigma·ξ).
struct Lognormal : KindDefaults {
  static constexpr const char* kName = "lognormal";

  float sigma;
  float mu;

  static Lognormal parse(Fields& fields) {
    return {{},
            static_cast<float>(fields.number("sigma", {0, 8, "a number from 0 to 8"}, kRequired)),
            static_cast<float>(fields.number("mu", {-10, 10, "a number from -10 to 10"}, 0))};
  }

  Effect effect(const Exposure& exposure) const {
    Effect effect{.reach = std::exp(mu + kLargestNormal * sigma) * exposure.peak,
                  .random = sigma != 0};
    effect.add_change(sigma);
    effect.add_change(mu);
    return effect;
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const auto normals = standard_normals(site, 0);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) values[i] *= portable_exp(fmaf(sigma, normals[i], mu));
  }
};

}  // namespace jostle
