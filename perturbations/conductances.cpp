#include "perturbations/conductances.h"

namespace jostle {

Conductances Conductances::read(Fields& fields, const std::vector<double>& coefficients,
                                double scale) {
  constexpr Range kTileSize{1, 1 << 20, "a whole number from 1 to 1,048,576", true};
  fields.require_weights("an analog device");
  Conductances pairs{};
  pairs.groups.scope =
      static_cast<PeakScope>(1 + fields.choice("per", {"tensor", "channel", "tile"}));
  if (pairs.groups.scope == PeakScope::kCrossbar) {
    if (fields.sweeps("tile_size")) fields.reject("tile_size", "cannot be swept. Give one size.");
    pairs.groups.crossbar =
        Divider(static_cast<uint32_t>(fields.number("tile_size", kTileSize, 512)));
  }
  if (coefficients.size() > kMostTerms) fields.reject("coefficients", "has more than 8 terms.");
  for (const double coefficient : coefficients)
    pairs.spread[pairs.terms++] = static_cast<float>(coefficient * scale);
  pairs.silent = std::ranges::all_of(pairs.spread.lane, [](float term) { return term == 0; });
  return pairs;
}

Effect Conductances::programming_effect(const Exposure& exposure) const {
  constexpr int kSteps = 16;
  double widest = 0;
  for (int step = 0; step <= kSteps; ++step) {
    double deviation = 0;
    for (int term = terms - 1; term >= 0; --term)
      deviation = deviation * step / kSteps + spread[term];
    widest = std::max(widest, std::abs(deviation));
  }
  Effect effect{.reach = exposure.peak * (1 + kLargestNormal * widest), .random = widest != 0};
  effect.add_change(widest);
  return effect;
}

}  // namespace jostle
