#include "study/comparison.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <numeric>

#include "study/statistics.h"

namespace jostle {

namespace {

double tail_of(double excess, double variance, double freedom) {
  if (variance == 0) return excess > 0 ? 0 : 1;
  return cdf(complement(boost::math::students_t(freedom), excess / std::sqrt(variance)));
}

double variance_of_mean(const Distribution& values) {
  return values.deviation() * values.deviation() / static_cast<double>(values.size());
}

// Maps 0 to 0, the reference's median to a half, and infinity to 1.
void squash(std::vector<double>& harms, std::vector<double>& reference) {
  const double median = Distribution(reference).quantile(0.5);
  const double scale = median > 0 && std::isfinite(median) ? median : 1;
  for (auto* values : {&harms, &reference}) {
    for (double& value : *values) value = 1 - scale / (value + scale);
  }
}

}  // namespace

double chance_of_excess(const std::vector<double>& harms) {
  const Distribution seen(harms);
  if (!std::isfinite(seen.mean())) return seen.mean() < 0 ? 1 : 0;
  return tail_of(seen.mean(), variance_of_mean(seen), static_cast<double>(seen.size()) - 1);
}

double chance_of_excess(std::vector<double> harms, std::vector<double> reference, double tolerance,
                        bool paired, bool unbounded) {
  for (double& harm : reference) harm += tolerance;
  if (unbounded) squash(harms, reference);
  if (paired) {
    std::ranges::transform(harms, reference, harms.begin(), std::minus{});
    return chance_of_excess(harms);
  }
  // Welch's test, with the freedom of the smaller side, which errs towards caution.
  const Distribution first(harms);
  const Distribution second(reference);
  const auto fewer = static_cast<double>(std::min(first.size(), second.size()));
  return tail_of(first.mean() - second.mean(), variance_of_mean(first) + variance_of_mean(second),
                 std::max(fewer - 1, 1.0));
}

double chance_of_so_few(size_t successes, size_t tries, double probability) {
  return cdf(boost::math::binomial(static_cast<double>(tries), probability),
             static_cast<double>(successes));
}

std::vector<bool> beyond_chance(const std::vector<double>& chances, double alpha) {
  std::vector<size_t> order(chances.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return chances[i]; });
  std::vector<bool> beyond(chances.size());
  for (size_t rank = 0; rank < order.size() &&
                        chances[order[rank]] <= alpha / static_cast<double>(order.size() - rank);
       ++rank)
    beyond[order[rank]] = true;
  return beyond;
}

}  // namespace jostle
