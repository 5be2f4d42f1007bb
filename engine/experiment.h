#pragma once

#include "engine/binding.h"
#include "engine/scoring.h"
#include "engine/workload.h"
#include "models/precision.h"
#include "results/record.h"

namespace jostle {

// How one device's memory is spent. None of it changes a score.
struct Allotment {
  at::Device device = at::kCPU;
  int streams = 1;
  bool data_resident = true;
  bool keeps_clean_outputs = true;  // else they are computed again beside each trial
  uint64_t bytes = 0;
  std::vector<Cut> cuts;  // where trials can begin from kept activations
};

// A study joined to its model and data, checked and planned. Actors share it, read-only.
struct Experiment : BoundStudy {
  std::shared_ptr<const Model> model;
  Samples samples;
  Impact impact;
  size_t output = 0;
  Scoring scoring;
  Workload workload;
  std::vector<Allotment> allotments;

  CompileOptions compile_options(const Plan& plan) const {
    return {plan, output, samples.symbols_at(plan.batch), impact.gain, selection.taps};
  }

  // For this study, or one that differs from it only in its seed, trials and goals.
  RunRecord record(const Study& bound) const;
  // The most trials that an evaluator takes at once.
  uint32_t longest_span() const;
  uint64_t scored_rows() const { return samples.count * scoring.rows_per_sample; }
  uint64_t clean_output_bytes() const;
};

// `resumed` is what the result folder holds already: its plan is kept, and any other study is
// refused.
Experiment plan_experiment(const Study& study, const std::shared_ptr<const Model>& model,
                           Samples samples, const std::optional<RunRecord>& resumed,
                           const std::string& folder);

}  // namespace jostle
