#pragma once

#include <chrono>

#include "actors/run.h"

namespace jostle::cli {

// A bar on a terminal; elsewhere a plain line every few seconds.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void show(const Progress& progress);

 private:
  bool on_terminal_;
  bool bar_drawn_ = false;
  uint64_t last_done_ = 0;
  std::chrono::steady_clock::time_point next_line_;
};

}  // namespace jostle::cli
