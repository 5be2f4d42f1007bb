// Phase-change memory, with the constants of aihwkit's PCMLikeNoiseModel.
#pragma once

#include "perturbations/conductances.h"

namespace jostle {

struct Pcm : Conductances {
  static constexpr const char* kName = "pcm";
  static constexpr bool kHeavy = true;
  static constexpr Preparation kPreparation = Preparation::kSums;

  float ageing;   // log((time + t0) / t0), times the scale of the drift
  float flicker;  // sqrt(log((time + t0 + t_read) / (2 t_read))), times the scale of the read noise
  bool compensated;

  static Pcm parse(Fields& fields);
  Effect effect(const Exposure& exposure) const;
  JOSTLE_HD bool wants_sums() const { return compensated; }

  // The magnitudes as programmed and as read, whose sums' ratio is the compensation.
  template <class Site>
  JOSTLE_HD Lanes<typename Site::Values, 2> tally(const typename Site::Values& values,
                                                  const Site& site) const {
    auto both = programmed_and_read(values, site.peaks(), site);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      both[0][i] = fabsf(both[0][i]);
      both[1][i] = fabsf(both[1][i]);
    }
    return both;
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    if (silent && ageing == 0 && flicker == 0) return;
    const auto peaks = site.peaks();
    const auto read = programmed_and_read(values, peaks, site)[1];
    const auto gains = site.by_group([&](uint32_t group) {
      const auto* sums =
          reinterpret_cast<const uint64_t*>(site.prepared) + size_t{2} * groups.array_of(group);
      return compensated && sums[1] != 0 ? static_cast<float>(sums[0]) / static_cast<float>(sums[1])
                                         : 1;
    });
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i)
      values[i] = read[i] * gains[i] * copysignf(peaks[i], values[i]);
  }

 private:
  template <class Site>
  JOSTLE_HD Lanes<typename Site::Values, 2> programmed_and_read(const typename Site::Values& values,
                                                                const typename Site::Values& peaks,
                                                                const Site& site) const {
    Lanes<typename Site::Values, 2> differences{};
    JOSTLE_UNROLL
    for (int device = 0; device < 2; ++device) {
      const auto targets = device == 0 ? levels_of(values, peaks) : typename Site::Values{};
      const auto written = programmed(targets, site, device);
      auto read = written;
      if (ageing != 0) drift(read, targets, standard_normals(site, 2 + device));
      if (flicker != 0) add_read_noise(read, written, standard_normals(site, 4 + device));
      const float sign = device == 0 ? 1 : -1;
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) {
        differences[0][i] = fmaf(sign, written[i], differences[0][i]);
        differences[1][i] = fmaf(sign, read[i], differences[1][i]);
      }
    }
    return differences;
  }

  template <int N>
  JOSTLE_HD void drift(Lanes<float, N>& read, const Lanes<float, N>& targets,
                       const Lanes<float, N>& normals) const {
    JOSTLE_UNROLL
    for (int i = 0; i < N; ++i) {
      const float level = portable_log(clamped(targets[i], 1e-7F, 1));
      const float mean = clamped(fmaf(-0.0155F, level, 0.0244F), 0.049F, 0.1F);
      const float deviation = clamped(fmaf(-0.0125F, level, -0.0059F), 0.008F, 0.045F);
      read[i] *= portable_exp(-fabsf(fmaf(deviation, normals[i], mean)) * ageing);
    }
  }

  template <int N>
  JOSTLE_HD void add_read_noise(Lanes<float, N>& read, const Lanes<float, N>& written,
                                const Lanes<float, N>& normals) const {
    JOSTLE_UNROLL
    for (int i = 0; i < N; ++i) {
      const float level = portable_log(clamped(written[i], 1e-7F, kLargestFloat));
      const float size = clamped(0.0088F * portable_exp(-0.65F * level), 0, 0.2F) * flicker;
      read[i] = clamped(fmaf(read[i] * size, normals[i], read[i]), 0, INFINITY);
    }
  }
};

}  // namespace jostle
