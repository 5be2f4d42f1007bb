#include "perturbations/categorical.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace jostle {

void check_probabilities(const std::vector<double>& probabilities, Fields& fields,
                         const std::string& key) {
  constexpr double kSumTolerance = 1e-6;
  const double sum = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  if (std::abs(sum - 1) > kSumTolerance) {
    fields.reject(key, concat("must sum to 1, but the sum is ", number_text(sum), "."));
  }
  constexpr double kLeast = 1e-24;  // still 79,000 steps of a 96-bit uniform
  for (const double probability : probabilities) {
    if (probability == 0 || probability >= kLeast) continue;
    fields.reject(key, concat("holds ", number_text(probability),
                              ", which is too small to draw. Use 0, or at least 1e-24."));
  }
}

Categorical Categorical::of(const std::vector<double>& probabilities, Arena& arena) {
  // The likeliest outcome takes what is left, so rounding never eats a rare one.
  const auto likeliest =
      static_cast<uint32_t>(std::ranges::max_element(probabilities) - probabilities.begin());
  std::vector<Boundary> boundaries;
  __uint128_t start = 0;
  const auto add = [&](uint32_t outcome, __uint128_t length) {
    if (length == 0) return;
    boundaries.push_back(
        {static_cast<uint32_t>(start >> 64), outcome, static_cast<uint64_t>(start)});
    start += length;
  };
  const auto add_rare = [&](__uint128_t part) {
    for (uint32_t outcome = 0; outcome < probabilities.size(); ++outcome) {
      if (outcome == likeliest) continue;
      add(outcome, static_cast<__uint128_t>(std::ldexp(probabilities[outcome], 96)) & part);
    }
  };
  constexpr __uint128_t kFraction = UINT64_MAX;
  add_rare(kFraction);
  add(likeliest, -start & kFraction);
  const auto fractions = static_cast<uint32_t>(boundaries.size());
  add_rare(~kFraction);
  add(likeliest, 1);
  return {arena.keep(boundaries), fractions};
}

}  // namespace jostle
