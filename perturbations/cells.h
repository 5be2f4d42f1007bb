#pragma once

#include "perturbations/categorical.h"
#include "perturbations/kind.h"
#include "perturbations/number_format.h"
#include "perturbations/onsets.h"

namespace jostle {

// Multi-level cells: a weight's code is cut into cells of a few bits, from the lowest up, and each
// is read at a level drawn from the user's matrix. Cells are suspected at the rate of the worst
// level, and a suspect then draws from its own level's row, scaled up to match.
struct Cells : KindDefaults {
  static constexpr const char* kName = "cells";
  static constexpr bool kSparse = true;

  NumberFormat format;
  double hazard;
  Slice<Categorical> rows;
  uint32_t cell_bits;
  bool gray;

  static Cells parse(Fields& fields);
  PeakGroups peak_groups() const { return {format.scope}; }

  Effect effect(const Exposure& exposure) const {
    return format.effect(exposure, hazard > 0 ? format.encoding(exposure.native).all_bits() : 0);
  }

  JOSTLE_HD bool touches(const Scene& scene, uint32_t tile) const {
    return onsets_in(scene, tile).any();
  }

  template <class Site>
  JOSTLE_HD void store(typename Site::Values& values, const Site& site) const {
    format.round(values, site);
  }

  template <class Site>
  JOSTLE_HD uint32_t suspect_quads(const Site& site) const {
    return onsets_in(site, site.first).suspect_quads(site);
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    store(values, site);
    const Onsets onsets = onsets_in(site, site.first);
    strike_quads(values, onsets.suspect_quads(site), [&](int quad) {
      return strike(quartet_of(values, quad), onsets, site, site.element(4 * quad));
    });
  }

 private:
  JOSTLE_HD uint32_t cells_in(Storage native) const {
    return format.encoding(native).width / cell_bits;
  }

  JOSTLE_HD Onsets onsets_in(const Scene& scene, uint32_t element) const {
    return {hazard, cells_in(scene.native), scene.draws, element, 0};
  }

  JOSTLE_HD uint32_t misread(uint32_t bits, const Scene& scene, uint32_t element,
                             uint32_t cell) const {
    uint32_t level = bits;
    for (uint32_t higher = gray ? bits >> 1 : 0; higher != 0; higher >>= 1) level ^= higher;
    const uint32_t use = 1 + cell;
    const uint32_t word = scene.draws.of_element(element, use)[2];
    level = rows.in(scene.arena)[level].pick_exactly(scene.arena, scene.draws, element, use, word);
    return gray ? level ^ level >> 1 : level;
  }

  JOSTLE_HD_COLD Quartet strike(Quartet values, Onsets onsets, Scene scene, uint32_t first) const {
    const Words words = scene.draws.of_quad(first / 4, 0);
    const uint32_t cells = cells_in(scene.native);
    for (int i = 0; i < 4 && first + i < scene.geometry->size; ++i) {
      const uint32_t element = first + i;
      const uint32_t suspects =
          onsets.faults(scene.draws, element, words[i], UINT32_MAX >> (32 - cells));
      if (suspects == 0) continue;
      const uint32_t code = format.code_of(values[i], scene, element);
      uint32_t wrong = 0;
      for (uint32_t cell = 0; cell < cells; ++cell) {
        if ((suspects >> cell & 1U) == 0) continue;
        const uint32_t bits = code >> (cell * cell_bits) & (rows.size - 1);
        wrong |= (bits ^ misread(bits, scene, element, cell)) << (cell * cell_bits);
      }
      if (wrong == 0) continue;
      const float before = values[i];
      values[i] = format.value_of(code ^ wrong, scene, element);
      scene.log.add({scene.visit, element, wrong, before, values[i]});
    }
    return values;
  }
};

}  // namespace jostle
