#pragma once

#include "perturbations/conductances.h"

namespace jostle {

// Programming error whose deviation is a polynomial in the target conductance.
struct Reram : Conductances {
  static constexpr const char* kName = "reram";

  static Reram parse(Fields& fields) {
    // aihwkit's fit to Wan et al. (Nature, 2022), one second after programming.
    const std::vector<double> fit{0.348, 16.030, -43.853, 45.393, -16.815};
    const bool own_fit = fields.has("coefficients");
    const double largest = fields.number("g_max", {1e-6, 1e6, "a positive conductance"},
                                         own_fit ? kRequired : std::optional(40.0));
    return {read(fields, own_fit ? fields.numbers("coefficients", kFinite) : fit,
                 fields.number("noise", kNotNegative, 1) / largest)};
  }

  Effect effect(const Exposure& exposure) const { return programming_effect(exposure); }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    if (silent) return;
    const auto peaks = site.peaks();
    const auto own = programmed(levels_of(values, peaks), site, 0);
    const auto other = programmed(typename Site::Values{}, site, 1);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i)
      values[i] = (own[i] - other[i]) * copysignf(peaks[i], values[i]);
  }
};

}  // namespace jostle
