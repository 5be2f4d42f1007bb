// What is recorded for each trial. docs/metrics.md defines each one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace jostle {

// In the order of the exported columns.
enum Metric : uint8_t {
  kTop1,
  kTop5,
  kLoss,
  kMismatch,
  kNonfinite,
  kChanged,
  kMasked,
  kSdc5,
  kLogitError,
  kKl,
  kPerplexity,
  kChangedActivations,
  kMetricCount,
};

// Those up to here are always exported, if only as empty columns.
inline constexpr Metric kLastContractMetric = kChanged;

struct MetricInfo {
  const char* name;
  bool is_share;  // from 0 to 1
  bool higher_is_better;
};

inline constexpr std::array<MetricInfo, kMetricCount> kMetrics{{
    {"top1", true, true},
    {"top5", true, true},
    {"loss", false, false},
    {"mismatch", true, false},
    {"nonfinite", true, false},
    {"changed", false, false},
    {"masked", true, true},
    {"sdc5", true, false},
    {"logit_error", false, false},
    {"kl", false, false},
    {"perplexity", false, false},
    {"changed_activations", false, false},
}};

inline std::optional<Metric> metric_named(std::string_view name) {
  for (int metric = 0; metric < kMetricCount; ++metric) {
    if (kMetrics[metric].name == name) return static_cast<Metric>(metric);
  }
  return std::nullopt;
}

using Scores = std::array<double, kMetricCount>;

// The one fault of a trial in a single-fault study.
struct Fault {
  uint32_t target;  // among those of its perturbation
  uint32_t index;   // in row-major order
  uint32_t bit;
  float before;
  float after;
};

struct TrialRow {
  uint32_t point;
  uint32_t trial;
  Scores scores;
  std::vector<uint32_t> class_hits;  // right answers by label, if the study asks for them
  std::optional<Fault> fault;
};

// Consecutive trials of one point.
struct TrialSpan {
  uint32_t point;
  uint32_t first;
  uint32_t count;
};

enum class Task : uint8_t { kClassification, kNextToken, kMultipleChoice, kRegression };

}  // namespace jostle
