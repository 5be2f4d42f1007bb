// Each weight times a factor drawn from a table.
#pragma once

#include "perturbations/categorical.h"
#include "perturbations/effect.h"
#include "perturbations/factor.h"

namespace jostle {

struct Table : KindDefaults {
  static constexpr const char* kName = "table";

  Slice<Boundary> boundaries;
  Slice<double> factors;       // in the order of the boundaries
  Slice<float> plain_factors;  // the same, or empty if one lies outside fp32's range

  static Table parse(Fields& fields) {
    const auto values = fields.numbers("values", kAnyNumber);
    const auto probabilities = fields.numbers("probabilities", kProbability);
    if (values.size() != probabilities.size()) {
      fields.reject("probabilities", "has " + std::to_string(probabilities.size()) +
                                         " entries but values has " +
                                         std::to_string(values.size()) + ". Give one for each.");
    }
    const auto boundaries = boundaries_of(probabilities, fields, "probabilities");
    std::vector<double> factors;
    factors.reserve(boundaries.size());
    for (const Boundary& boundary : boundaries) {
      factors.push_back(round_to_factor(values[boundary.outcome]));
    }
    Table table;
    table.boundaries = fields.arena().keep(boundaries);
    table.factors = fields.arena().keep(factors);
    if (std::all_of(factors.begin(), factors.end(), fits_float)) {
      table.plain_factors = fields.arena().keep(std::vector<float>(factors.begin(), factors.end()));
    }
    return table;
  }

  Effect effect(const Exposure& exposure) const {
    Effect effect{.reach = 0, .random = factors.size > 1};
    for (uint32_t i = 0; i < factors.size; ++i) {
      effect.add_factor(factors.in(exposure.arena)[i], exposure.peak);
    }
    return effect;
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const auto picks = pick(boundaries.in(site.arena), boundaries.size, site, 0);
    if (plain_factors.size != 0) {
      const float* table = plain_factors.in(site.arena);
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] *= table[picks[i]];
    } else {
      const double* table = factors.in(site.arena);
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] = times_factor(values[i], table[picks[i]]);
    }
  }
};

}  // namespace jostle
