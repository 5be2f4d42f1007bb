#pragma once

#include "perturbations/categorical.h"
#include "perturbations/factor.h"
#include "perturbations/kind.h"
#include "perturbations/onsets.h"

namespace jostle {

// Each weight times a factor drawn from a table.
struct Table : KindDefaults {
  static constexpr const char* kName = "table";

  Categorical choice;
  Slice<double> factors;
  Slice<float> plain_factors;  // the same, or empty if one lies outside fp32's range

  static Table parse(Fields& fields);
  Effect effect(const Exposure& exposure) const;

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    if (plain_factors.size != 0) {
      const auto drawn = choice.pick(plain_factors.in(site.arena), site, 0);
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] *= drawn[i];
    } else {
      const auto drawn = choice.pick(factors.in(site.arena), site, 0);
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] = times_factor(values[i], drawn[i]);
    }
  }
};

// A table that is nearly all 1 draws where its other factors fall, and then which.
struct RareTable : KindDefaults {
  static constexpr const char* kName = "table";
  static constexpr bool kSparse = true;

  double hazard;
  Table others;

  static bool suits(Fields& fields);
  static RareTable parse(Fields& fields);
  Effect effect(const Exposure& exposure) const;

  JOSTLE_HD bool touches(const Scene& scene, uint32_t tile) const {
    return Onsets(hazard, 1, scene.draws, tile, 0).any();
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const Onsets onsets(hazard, 1, site.draws, site.first, 0);
    strike_quads(values, onsets.suspect_quads(site), [&](int quad) {
      return strike(quartet_of(values, quad), onsets, site.draws, site.element(4 * quad),
                    site.arena);
    });
  }

 private:
  JOSTLE_HD_COLD Quartet strike(Quartet values, Onsets onsets, Draws draws, uint32_t first,
                                const std::byte* arena) const {
    const Words words = draws.of_quad(first / 4, 0);
    const Words picks = draws.of_quad(first / 4, 1);
    for (int i = 0; i < 4; ++i) {
      if (onsets.faults(draws, first + i, words[i], 1) == 0) continue;
      const uint32_t outcome = others.choice.pick_exactly(arena, draws, first + i, 1, picks[i]);
      values[i] = times_factor(values[i], others.factors.in(arena)[outcome]);
    }
    return values;
  }
};

}  // namespace jostle
