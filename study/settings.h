#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "study/metrics.h"

namespace jostle {

class Section;

enum class Precision : uint8_t { kAuto, kFp32, kTf32, kFp16, kBf16 };
const std::vector<std::string>& precision_names();

inline const std::string& name_of(Precision precision) {
  return precision_names()[static_cast<size_t>(precision)];
}

// The [run] table: what the user asks for. What is absent is chosen to fit.
struct RunSettings {
  std::vector<std::string> devices;
  Precision precision = Precision::kAuto;
  bool rewrites = true;
  std::optional<uint64_t> batch;
  std::optional<uint64_t> streams;
  std::optional<uint64_t> threads;
  std::optional<uint64_t> lockstep;
  std::optional<uint64_t> memory;  // bytes on each device
  std::optional<bool> resident;    // whether the data stays on the device

  // These are no keys. The service sets them.
  bool keeps_outputs = false;
  bool takes_inputs = false;  // other than the study's data

  static RunSettings parse(Section& run);
  // Equal for equal settings.
  std::string meaning() const;
};

// The [score] table.
struct ScoreSettings {
  std::optional<Task> task;  // may be left out where the output is [samples, classes]
  int64_t ignore_index = -100;
  bool compare_outputs = true;
  bool per_class = false;

  static ScoreSettings parse(Section& score);
};

// The choices that scores depend on in their last bits. A run stores them and a resume reuses them.
struct Plan {
  Precision precision = Precision::kFp32;
  bool rewrites = true;
  bool folding = false;
  int64_t batch = 1;
  int threads = 1;   // for each stream on the CPU
  int lockstep = 1;  // trials in each launch

  bool operator==(const Plan&) const = default;
};

}  // namespace jostle
