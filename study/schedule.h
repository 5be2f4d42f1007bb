#pragma once

#include <map>
#include <optional>

#include "study/study.h"

namespace jostle {

// Which trials are left to run. Evaluators pull from it, so a slow one holds up no other.
class Schedule {
 public:
  explicit Schedule(const Study& study);

  // Rows may be from an earlier run, or from a span that was taken.
  void record(const TrialRow& row);

  // At most `most` trials that no one has taken.
  std::optional<TrialSpan> take(uint32_t most);

  uint64_t done() const { return done_; }
  uint64_t untaken() const { return untaken_; }
  uint64_t total() const { return total_; }
  bool finished() const { return done_ == total_; }

 private:
  using Position = std::pair<uint32_t, uint32_t>;  // point, trial

  std::map<Position, uint32_t> open_;  // the length of each stretch of untaken trials
  uint32_t trials_;
  uint64_t total_;
  uint64_t untaken_;
  uint64_t done_ = 0;
};

}  // namespace jostle
