#pragma once

#include "models/model.h"

namespace jostle {

// Which perturbations disturb which tensors.
struct Selection {
  std::vector<std::vector<uint32_t>> chains;  // by tensor: positions in the study, in order

  bool targets(int32_t tensor) const { return tensor != kNoTensor && !chains[tensor].empty(); }
  uint64_t tensor_count() const;
  uint64_t weight_count(const Model& model) const;
};

// Refuses any role or glob that selects nothing.
Selection select_tensors(const Study& study, const Model& model);

}  // namespace jostle
