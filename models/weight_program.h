// How the kernels turn the pristine model into the weights that a graph consumes.
#pragma once

#include "kernels/perturb.h"
#include "models/selection.h"

namespace jostle {

struct WeightProgram {
  struct Pass {
    std::vector<Fold> folds;
    std::vector<Tile> tiles;
  };

  // Finds the peaks that one perturbation needs, in one stretch of the pooled buffer.
  struct Measurement {
    uint32_t perturbation;
    bool every_trial;  // other perturbations come first, so the peaks vary
    std::vector<Tile> tiles;
    uint64_t offset;
    uint64_t bytes;
  };

  struct Binding {
    std::optional<Place> place;  // none: the pristine tensor serves as it is
    uint64_t pristine_offset;
    at::ScalarType dtype;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
  };

  std::vector<Segment> segments;
  std::vector<Step> steps;
  std::vector<Measurement> measurements;
  Pass once;         // what no perturbation reaches goes to the shared buffer
  Pass every_trial;  // the rest goes to a pooled one
  uint32_t kind = kMixedKinds;
  uint64_t shared_bytes = 0;
  uint64_t pooled_bytes = 0;
  std::vector<Binding> bindings;  // follow graph.weights
};

WeightProgram plan_weights(const Graph& graph, const Model& model, const Study& study,
                           const Selection& selection, Precision precision);

// What a trial's tensor is held in before any fold or cast: its own dtype if the study runs in
// that, and otherwise fp32, so that rounding cannot undo a perturbation.
at::ScalarType held_dtype(const ModelTensor& tensor, const Model& model, Precision precision);

}  // namespace jostle
