// How the kernels turn the pristine model into the weights that a graph consumes.
#pragma once

#include "models/kernel_program.h"

namespace jostle {

struct WeightProgram {
  struct Binding {
    std::optional<Place> place;  // none: the pristine tensor serves as it is
    uint64_t pristine_offset;
    at::ScalarType dtype;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
  };

  KernelProgram kernels;
  std::vector<Binding> bindings;  // follow graph.weights
};

WeightProgram plan_weights(const Graph& graph, const Model& model, const Study& study,
                           const Selection& selection, Precision precision);

// What a trial's tensor is held in before any fold or cast: its own dtype if the study runs in
// that, and otherwise fp32, so that rounding cannot undo a perturbation.
at::ScalarType held_dtype(const ModelTensor& tensor, const Model& model, Precision precision);

}  // namespace jostle
