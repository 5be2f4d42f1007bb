#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace jostle::test {

template <class Term>
double average(const std::vector<float>& values, Term term) {
  double sum = 0;
  for (const float value : values) sum += term(double{value});
  return sum / static_cast<double>(values.size());
}

inline double mean_of(const std::vector<float>& values) {
  return average(values, [](double x) { return x; });
}

inline double moment_of(const std::vector<float>& values, int order) {
  return average(values,
                 [order, mean = mean_of(values)](double x) { return std::pow(x - mean, order); });
}

inline double deviation_of(const std::vector<float>& values) {
  return std::sqrt(moment_of(values, 2));
}

inline double correlation_of(const std::vector<float>& a, const std::vector<float>& b) {
  const double mean_a = mean_of(a);
  const double mean_b = mean_of(b);
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - mean_a) * (b[i] - mean_b);
  return sum / static_cast<double>(a.size()) / deviation_of(a) / deviation_of(b);
}

// Whether a count is within 4.5 standard deviations of a binomial's mean.
inline bool is_plausible(double count, double tries, double probability) {
  return std::abs(count - tries * probability) <=
         4.5 * std::sqrt(tries * probability * (1 - probability));
}

template <class Predicate>
bool has_share(const std::vector<float>& values, double probability, Predicate predicate) {
  return is_plausible(static_cast<double>(std::ranges::count_if(values, predicate)),
                      static_cast<double>(values.size()), probability);
}

}  // namespace jostle::test
