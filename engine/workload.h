#pragma once

#include "data/batches.h"
#include "engine/calibration.h"
#include "engine/clean_prefix.h"
#include "engine/ledger.h"
#include "models/tap_program.h"
#include "models/weight_program.h"

namespace jostle {

struct Experiment;

// What one plan makes of a study, for any device.
struct Workload {
  Plan plan;
  StreamOptions stream_options;
  Graph graph;
  Footprint footprint;  // of one trial
  BatchLayout layout;   // its first columns are the graph's inputs
  std::optional<size_t> labels_column;
  std::optional<size_t> continuation_column;
  WeightProgram weights;
  std::map<size_t, TapProgram> taps;             // by position in the selection
  std::map<uint32_t, Calibration> calibrations;  // by protection
  FirstDisturbance disturbance;
  Ledger::Shape ledger;

  static Workload of(const Experiment& experiment, const Plan& plan);

  // Whether any tap needs the peaks or the range of clean activations.
  bool calibrates_taps() const;
};

}  // namespace jostle
