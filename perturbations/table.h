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

  static Table parse(Fields& fields);
  Effect effect(const Exposure& exposure) const;

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const auto drawn = choice.pick(factors.in(site.arena), site, 0);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) values[i] = times_factor(values[i], drawn[i]);
  }
};

// A few factors within fp32's range, which a kernel can hold in registers. It draws as Table does.
struct ShortTable : KindDefaults {
  static constexpr const char* kName = "table";
  static constexpr int kMost = 7;

  Table table;
  Lanes<uint32_t, kMost> starts;  // of each factor's whole words
  Lanes<float, kMost> factors;
  int count;

  static bool suits(Fields& fields);
  static ShortTable parse(Fields& fields);
  Effect effect(const Exposure& exposure) const { return table.effect(exposure); }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const auto words = site.words(0);
    typename Site::Values drawn;
    uint32_t least = UINT32_MAX;
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      drawn[i] = factors[0];
      least = words[i] < least ? words[i] : least;
    }
    JOSTLE_UNROLL
    for (int next = 1; next < kMost; ++next) {
      if (next >= count) break;
      const uint32_t start = starts[next];
      const float factor = factors[next];
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) drawn[i] = words[i] >= start ? factor : drawn[i];
    }
    if (least < starts[0]) {
      JOSTLE_UNROLL
      for (int quad = 0; quad < Site::kQuads; ++quad)
        set_quartet(drawn, quad,
                    draw_exactly(table, site.arena, site.draws, site.element(4 * quad)));
    }
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) values[i] *= drawn[i];
  }

 private:
  JOSTLE_HD_COLD static Quartet draw_exactly(Table table, const std::byte* arena, Draws draws,
                                             uint32_t first) {
    const Words words = draws.of_quad(first / 4, 0);
    Quartet drawn;
    for (int i = 0; i < 4; ++i)
      drawn[i] = static_cast<float>(
          table.factors.in(arena)[table.choice.pick_exactly(arena, draws, first + i, 0, words[i])]);
    return drawn;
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
    return onsets_in(scene, tile).any();
  }

  template <class Site>
  JOSTLE_HD uint32_t suspect_quads(const Site& site) const {
    return onsets_in(site, site.first).suspect_quads(site);
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    const Onsets onsets = onsets_in(site, site.first);
    strike_quads(values, onsets.suspect_quads(site), [&](int quad) {
      return strike(quartet_of(values, quad), onsets, site.draws, site.element(4 * quad),
                    site.arena);
    });
  }

 private:
  JOSTLE_HD Onsets onsets_in(const Scene& scene, uint32_t element) const {
    return {hazard, 1, scene.draws, element, 0};
  }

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
