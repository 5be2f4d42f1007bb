// Running a study on the actors, for callers that need know nothing of CAF or LibTorch.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "study/json.h"
#include "study/schedule.h"
#include "study/study.h"

namespace jostle {

class OutputQueue;

struct JobOrder {
  Study study;
  std::filesystem::path folder;
  // Setting it ends the job soon, with every finished trial stored.
  std::shared_ptr<std::atomic<bool>> stop = std::make_shared<std::atomic<bool>>(false);
  Shard shard;
  uint64_t id = 0;
  std::shared_ptr<OutputQueue> outputs;  // if the study keeps them
};

struct Progress {
  uint64_t done = 0;
  uint64_t total = 0;
  double trials_per_second = 0;
  uint64_t job = 0;
  uint64_t spans = 0;  // in the store
};

struct JobOutcome {
  bool complete = false;
  Progress progress;
  Json summary;
};

JobOutcome run_job(JobOrder order, const std::function<void(const Progress&)>& on_progress);

// Writes the model's output for the study's data, as it is now, under one trial, as safetensors.
void write_trial_outputs(const Study& study, uint32_t point, uint32_t trial,
                         const std::filesystem::path& path);

}  // namespace jostle
