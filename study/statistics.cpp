#include "study/statistics.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <cmath>
#include <limits>

namespace jostle {
namespace {

struct Repeated {
  double value;
  double times;
};

// A gambler who believes the mean exceeds `claimed` stakes a fixed share of their wealth on each
// trial, at odds that are fair if `claimed` is true. Ville's inequality bounds the chance that the
// wealth ever passes 1/α by α (Waudby-Smith and Ramdas, "Estimating means of bounded random
// variables by betting"). The best stake is unknown, so the wealth is split over many.
double wealth(const std::vector<Repeated>& trials, double claimed) {
  constexpr int kStakes = 16;
  double total = 0;
  for (int k = 0; k < kStakes; ++k) {
    // Half goes on staking everything, which is best when every trial is nearly the same.
    const double stake = k == 0 ? 1 - 1e-9 : 0.8 * std::ldexp(1.0, 1 - k);
    const double portion = k == 0 ? 0.5 : 0.5 / (kStakes - 1);
    double growth = 0;
    for (const auto& [value, times] : trials) {
      growth += times * std::log1p(stake * (value / claimed - 1));
    }
    total += portion * std::exp(growth);
  }
  return total;
}

// The highest mean that the gambler's winnings rule out.
double lower_end(const std::vector<Repeated>& trials, double mean, double alpha) {
  constexpr int kHalvings = 36;
  double ruled_out = 0;
  double plausible = mean;
  for (int i = 0; i < kHalvings && mean > 0; ++i) {
    const double middle = (ruled_out + plausible) / 2;
    (wealth(trials, middle) >= 1 / alpha ? ruled_out : plausible) = middle;
  }
  return ruled_out;
}

}  // namespace

Distribution::Distribution(std::vector<double> values) : sorted_(std::move(values)) {
  const auto nans = std::ranges::partition(sorted_, [](double x) { return !std::isnan(x); });
  std::sort(sorted_.begin(), nans.begin());
}

uint64_t Distribution::nonfinite() const {
  return std::ranges::count_if(sorted_, [](double value) { return !std::isfinite(value); });
}

double Distribution::mean() const {
  // Summing differences keeps the mean of equal values exact.
  const double origin = std::isfinite(quantile(0.5)) ? quantile(0.5) : 0;
  double sum = 0;
  for (const double value : sorted_) sum += value - origin;
  return origin + sum / static_cast<double>(size());
}

double Distribution::deviation() const {
  const double centre = mean();
  double sum = 0;
  for (const double value : sorted_) sum += (value - centre) * (value - centre);
  return std::sqrt(sum / static_cast<double>(std::max<uint64_t>(size(), 2) - 1));
}

double Distribution::quantile(double share) const {
  const auto rank = static_cast<uint64_t>(std::ceil(share * static_cast<double>(size()) - 1e-9));
  return sorted_[std::max<uint64_t>(rank, 1) - 1];
}

Interval Distribution::quantile_interval(double share, double confidence) const {
  // How many trials lie in a tail is binomial. This is the most that can be passed over.
  const auto passed_over = [&](double tail) {
    const boost::math::binomial in_tail(static_cast<double>(size()), tail);
    const double alpha = (1 - confidence) / 2;
    return cdf(in_tail, 0) > alpha ? std::optional<uint64_t>()
                                   : static_cast<uint64_t>(boost::math::quantile(in_tail, alpha));
  };
  constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  const auto below = passed_over(share);
  const auto above = passed_over(1 - share);
  return {below ? sorted_[*below] : -kUnbounded, above ? sorted_[size() - 1 - *above] : kUnbounded};
}

Interval Distribution::share_mean_interval(double confidence) const {
  std::vector<Repeated> trials;
  for (const double value : sorted_) {
    if (trials.empty() || trials.back().value != value) trials.push_back({value, 0});
    ++trials.back().times;
  }
  const double alpha = (1 - confidence) / 2;
  const double low = lower_end(trials, mean(), alpha);
  for (Repeated& trial : trials) trial.value = 1 - trial.value;
  return {low, 1 - lower_end(trials, 1 - mean(), alpha)};
}

}  // namespace jostle
