// What a study asks of its statistics. None of it changes what a row means.
#pragma once

#include <optional>
#include <string>

#include "study/metrics.h"

namespace jostle {

class Section;

// The [bound] table: what a trial must reach to count towards the yield.
struct Bound {
  std::optional<Metric> metric;  // the study's headline unless given
  bool at_least;
  double value;
  bool relative;  // a multiple of the clean score

  double limit(double clean) const { return relative ? value * clean : value; }

  // The metric must have been named.
  bool is_met_by(const Scores& scores, const Scores& clean) const {
    return is_met(scores[metric.value()], clean[metric.value()]);
  }

  // NaN meets no bound.
  bool is_met(double score, double clean) const {
    return at_least ? score >= limit(clean) : score <= limit(clean);
  }
};

// The [stop] table: a point ends once its interval is this narrow.
struct StopRule {
  std::optional<Metric> metric;
  bool on_yield;
  double width;
};

// The [search] table: the highest value of a swept key that keeps the bound.
struct SearchRule {
  std::string key;
  std::optional<double> yield;  // else the mean must keep it
};

struct Goals {
  std::optional<Bound> bound;
  std::optional<StopRule> stop;
  std::optional<SearchRule> search;

  static Goals parse(Section& top);
  bool is_adaptive() const { return stop || search; }
};

}  // namespace jostle
