#include "perturbations/pcm.h"

namespace jostle {

Pcm Pcm::parse(Fields& fields) {
  constexpr double kLargestConductance = 25;  // microsiemens
  constexpr double kFirstRead = 20;           // seconds after programming
  constexpr double kReadDuration = 250e-9;
  Pcm pcm{read(fields, {0.26348, 1.9650, -1.1731},
               fields.number("programming_noise", kNotNegative, 1) / kLargestConductance)};
  const double time = fields.number("time", {0, 1e12, "seconds, from 0 to 1e12"}, 0) + kFirstRead;
  pcm.ageing =
      static_cast<float>(std::log(time / kFirstRead) * fields.number("drift", kNotNegative, 1));
  pcm.flicker =
      static_cast<float>(std::sqrt(std::log((time + kReadDuration) / (2 * kReadDuration))) *
                         fields.number("read_noise", kNotNegative, 1));

  const auto stated = fields.flag("compensated");
  if (pcm.ageing != 0 && !stated && !fields.compares_drift_compensation()) {
    fields.reject("compensated",
                  "is missing, and it changes the result of drift greatly. Set it to "
                  "true or false, or compare both with [[protect]] kind = \"drift_compensation\".");
  }
  pcm.compensated = stated.value_or(false) || fields.hardening().drift_compensation;
  fields.claims().drifts = !stated.value_or(false);
  return pcm;
}

Effect Pcm::effect(const Exposure& exposure) const {
  constexpr double kMostCompensation = 8;
  Effect effect = programming_effect(exposure);
  effect.reach *= (1 + kLargestNormal * 0.2 * flicker) * (compensated ? kMostCompensation : 1);
  // The parts add up, so the largest decides whether the whole can be seen.
  const double largest = std::max(
      {std::isfinite(effect.finest) ? effect.finest : 0, 0.049 * ageing, 0.0088 * flicker});
  effect.finest = largest > 0 ? largest : kInfinity;
  effect.random = largest > 0;
  return effect;
}

}  // namespace jostle
