#pragma once

#include "models/model.h"
#include "models/size_arithmetic.h"
#include "models/taps.h"

namespace jostle {

struct CompileOptions {
  Plan plan;
  size_t output;
  Symbols symbols;  // the dynamic sizes of one batch
  double gain;      // see Impact
  std::vector<Tap> taps;
  bool recalibrates = false;  // see make_norms_recalibrate()
};

// The model's graph for one output, batch size and precision, with the plan's rewrites made.
Graph compile(const Model& model, const CompileOptions& options);

// Whether the graph would turn this input channels-last, which is better done once beforehand.
bool wants_channels_last(const Graph& graph, size_t input);

struct Footprint {
  uint64_t peak = 0;     // bytes of activations alive at once
  uint64_t traffic = 0;  // bytes of all activations
  uint64_t largest = 0;
};

Footprint footprint_of(const Graph& graph);

}  // namespace jostle
