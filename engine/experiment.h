#pragma once

#include "data/batches.h"
#include "engine/scoring.h"
#include "models/compile.h"
#include "models/precision.h"
#include "models/weight_program.h"
#include "results/record.h"

namespace jostle {

// What one batch size makes of a study.
struct Workload {
  Plan plan;
  Graph graph;
  Footprint footprint;
  BatchLayout layout;  // its first columns are the graph's inputs
  std::optional<size_t> labels_column;
  std::optional<size_t> continuation_column;
};

// How one device's memory is spent. None of it changes a score.
struct Allotment {
  at::Device device = at::kCPU;
  int streams = 1;
  bool data_resident = true;
  bool keeps_clean_outputs = true;  // else they are computed again beside each trial
  uint64_t bytes = 0;
};

// A study joined to its model and data, checked and planned. Actors share it, read-only.
struct Experiment {
  Study study;
  std::shared_ptr<const Model> model;
  Samples samples;
  Selection selection;
  Impact impact;
  size_t output = 0;
  Scoring scoring;
  Workload workload;
  WeightProgram weights;
  std::vector<Allotment> allotments;

  Workload workload_for(const Plan& plan) const;
  RunRecord record() const;
  uint64_t clean_output_bytes() const;
};

// `resumed` is what the result folder holds already: its plan is kept, and any other study is
// refused.
Experiment plan_experiment(Study study, std::shared_ptr<const Model> model, Samples samples,
                           const std::optional<RunRecord>& resumed, const std::string& folder);

}  // namespace jostle
