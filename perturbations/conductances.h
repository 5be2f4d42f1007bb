// What the analog kinds share. A weight is the difference of two conductances, of which one is
// programmed to zero. They are in units of the largest conductance, which the peak maps to.
#pragma once

#include "perturbations/continuous.h"
#include "perturbations/kind.h"

namespace jostle {

struct Conductances : KindDefaults {
  static constexpr int kMostTerms = 8;

  PeakGroups groups;
  Lanes<float, kMostTerms> spread;  // the programming error's deviation, as a polynomial
  int terms;
  bool silent;  // there is no programming error

  // Reads `per` and `tile_size`. `coefficients` are in microsiemens, constant term first.
  static Conductances read(Fields& fields, const std::vector<double>& coefficients, double scale);

  PeakGroups peak_groups() const { return groups; }
  Effect programming_effect(const Exposure& exposure) const;

  // What device 0 is programmed to. It is the one on the weight's own side, and device 1 stays at
  // zero.
  template <int N>
  JOSTLE_HD static Lanes<float, N> levels_of(const Lanes<float, N>& values,
                                             const Lanes<float, N>& peaks) {
    // Neighbours nearly always share a peak, and then one division serves four.
    const auto inverse = [](float peak) { return 1 / clamped(peak, 0x1p-126F, INFINITY); };
    Lanes<float, N> levels;
    uint32_t mixed = 0;
    JOSTLE_UNROLL
    for (int run = 0; run < N; run += 4) {
      const float first = inverse(peaks[run]);
      JOSTLE_UNROLL
      for (int i = run; i < run + 4; ++i) {
        levels[i] = first;
        mixed |= peaks[i] != peaks[run] ? 1 : 0;
      }
    }
    if (mixed != 0) {
      JOSTLE_UNROLL
      for (int i = 0; i < N; ++i) levels[i] = inverse(peaks[i]);
    }
    JOSTLE_UNROLL
    for (int i = 0; i < N; ++i) levels[i] = clamped(fabsf(values[i]) * levels[i], 0, 1);
    return levels;
  }

  template <class Site>
  JOSTLE_HD typename Site::Values programmed(const typename Site::Values& targets, const Site& site,
                                             int device) const {
    typename Site::Values deviations{};
    JOSTLE_UNROLL
    for (int term = kMostTerms - 1; term >= 0; --term) {
      if (term >= (device == 0 ? terms : 1)) continue;
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i)
        deviations[i] = fmaf(deviations[i], targets[i], spread[term]);
    }
    auto results = standard_normals(site, device);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      results[i] = clamped(fmaf(deviations[i], results[i], targets[i]), 0, INFINITY);
    }
    return results;
  }
};

}  // namespace jostle
