#pragma once

#include "perturbations/kind.h"
#include "perturbations/number_format.h"

namespace jostle {

// Each weight rounded to a format.
struct Quantize : KindDefaults {
  static constexpr const char* kName = "quantize";

  NumberFormat format;

  static Quantize parse(Fields& fields) { return {{}, NumberFormat::parse(fields, true)}; }
  PeakGroups peak_groups() const { return {format.scope}; }
  Effect effect(const Exposure& exposure) const { return format.effect(exposure, 0); }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    format.round(values, site);
  }
};

}  // namespace jostle
