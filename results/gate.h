// The regression gate.
#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace jostle {

struct GateSettings {
  std::filesystem::path results;
  std::filesystem::path against;  // empty: the study's own [bound]
  std::string metric;             // empty: the headline
  double tolerance = 0.005;       // for a share; otherwise relative to the reference's median
  double alpha = 0.05;
  std::optional<double> yield;  // that the bound must have; else the mean must keep it
};

struct Verdict {
  std::string point;
  std::string finding;
  double chance;
  bool regressed = false;
};

// One for each point.
std::vector<Verdict> judge_results(const GateSettings& settings);

void write_junit(const std::vector<Verdict>& verdicts, std::ostream& out);

}  // namespace jostle
