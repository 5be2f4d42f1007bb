#include "perturbations/categorical.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace jostle {

std::vector<Boundary> boundaries_of(const std::vector<double>& probabilities, Fields& fields,
                                    const std::string& key) {
  constexpr double kSumTolerance = 1e-6;
  constexpr double kLeastProbability = 1e-24;  // still 79,000 steps of a 96-bit uniform
  const double sum = std::accumulate(probabilities.begin(), probabilities.end(), 0.0);
  if (std::abs(sum - 1) > kSumTolerance) {
    fields.reject(key, concat("must sum to 1, but the sum is ", number_text(sum), "."));
  }

  // The likeliest outcome goes last and takes what is left, so rounding never eats a rare one.
  std::vector<uint32_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0U);
  const auto likeliest =
      order.begin() + (std::ranges::max_element(probabilities) - probabilities.begin());
  std::rotate(likeliest, likeliest + 1, order.end());

  std::vector<Boundary> boundaries;
  __uint128_t start = 0;
  for (const uint32_t outcome : order) {
    const double probability = probabilities[outcome];
    if (probability == 0) continue;
    if (probability < kLeastProbability) {
      fields.reject(key, concat("holds ", number_text(probability),
                                ", which is too small to draw. Use 0, or at least 1e-24."));
    }
    boundaries.push_back(
        {static_cast<uint32_t>(start >> 64), outcome, static_cast<uint64_t>(start)});
    start += static_cast<__uint128_t>(std::ldexp(probability, 96));
  }
  return boundaries;
}

}  // namespace jostle
