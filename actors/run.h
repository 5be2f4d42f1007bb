// Running a study on the actors, for callers that need know nothing of CAF or LibTorch.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "study/json.h"
#include "study/study.h"

namespace jostle {

struct JobOrder {
  Study study;
  std::filesystem::path folder;
  // Setting it ends the job soon, with every finished trial stored.
  std::shared_ptr<std::atomic<bool>> stop = std::make_shared<std::atomic<bool>>(false);
};

struct Progress {
  uint64_t done = 0;
  uint64_t total = 0;
  double trials_per_second = 0;
};

struct JobOutcome {
  bool complete = false;
  Json summary;
};

JobOutcome run_job(JobOrder order, const std::function<void(const Progress&)>& on_progress);

}  // namespace jostle
