// What the noise kinds share: how a unit variate ξ is scaled and added to a weight w.
#pragma once

#include "perturbations/kind.h"

namespace jostle {

struct Noise : KindDefaults {
  enum class Mode : uint8_t {
    kRelative,    // w · (mean + size·ξ)
    kAbsolute,    // w · mean + size·ξ
    kTensorMax,   // w · mean + size·ξ · the tensor's largest |w|
    kChannelMax,  // w · mean + size·ξ · the channel's largest |w|
  };

  float size;
  float mean;
  Mode mode;

  static Noise read(Fields& fields, const std::string& size_key) {
    return {{},
            static_cast<float>(fields.number(size_key, kNotNegative, kRequired)),
            static_cast<float>(fields.number("mean", kFinite, 1)),
            static_cast<Mode>(
                fields.choice("mode", {"relative", "absolute", "tensor_max", "channel_max"}))};
  }

  PeakGroups peak_groups() const {
    if (mode == Mode::kTensorMax) return {PeakScope::kTensor};
    return {mode == Mode::kChannelMax ? PeakScope::kChannel : PeakScope::kNone};
  }

  Effect effect_within(double largest_variate, const Exposure& exposure) const {
    const bool absolute = mode == Mode::kAbsolute;
    Effect effect{.reach = 0, .random = size != 0};
    effect.add_factor(mean, exposure.peak);
    effect.reach += largest_variate * size * (absolute ? 1 : exposure.peak);
    if (size != 0) effect.add_change(absolute ? size / exposure.peak : size);
    return effect;
  }

  template <class Site>
  JOSTLE_HD void add(const typename Site::Values& variates, typename Site::Values& values,
                     const Site& site) const {
    if (mode == Mode::kRelative || size == 0) {
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] *= fmaf(size, variates[i], mean);
    } else if (mode == Mode::kAbsolute) {
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) values[i] = fmaf(size, variates[i], values[i] * mean);
    } else {
      const auto peaks = site.peaks();
      JOSTLE_UNROLL
      for (int i = 0; i < Site::kLanes; ++i) {
        values[i] = fmaf(size * peaks[i], variates[i], values[i] * mean);
      }
    }
  }
};

}  // namespace jostle
