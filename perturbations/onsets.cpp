#include "perturbations/onsets.h"

#include "support/text.h"

namespace jostle {

double hazard_of(double rate, Fields& fields, const std::string& key) {
  constexpr double kLeast = 1e-18;  // over one tile, still 75,000 steps of a 64-bit uniform
  if (rate > 0 && rate < kLeast) {
    fields.reject(key, concat("gives faults a probability of ", number_text(rate),
                              ", which is too small to draw. Use 0, or at least 1e-18."));
  }
  return rate >= 1 ? kInfinity : exponential_of(rate);
}

}  // namespace jostle
