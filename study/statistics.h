// Statistics over trials. A trial is the unit: its samples share its faults.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace jostle {

inline constexpr double kConfidence = 0.95;

struct Interval {
  double low;
  double high;
};

// One metric's values at one point.
class Distribution {
 public:
  explicit Distribution(std::vector<double> values);

  uint64_t size() const { return sorted_.size(); }
  uint64_t nonfinite() const;

  // Not finite if any value is not.
  double mean() const;
  double deviation() const;

  // The least value that this share of the trials does not exceed. NaN ranks above all.
  double quantile(double share) const;

  // Holds the quantile of all possible trials with at least this confidence. An end that the
  // trials are too few to fix is infinite.
  Interval quantile_interval(double share, double confidence) const;

  // Holds the mean of a metric that lies between 0 and 1, whatever its distribution, and however
  // often it is consulted as trials come in.
  Interval share_mean_interval(double confidence) const;

 private:
  std::vector<double> sorted_;
};

}  // namespace jostle
