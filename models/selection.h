#pragma once

#include "models/taps.h"

namespace jostle {

// A perturbation, and which of its targets a tensor is.
struct Link {
  uint32_t perturbation;
  uint32_t target;
};

// What happens to one tensor or tap.
struct Treatment {
  std::vector<Link> chain;  // in the study's order
  uint32_t guarded_by = 0;  // a bit for each protection that keeps it within its clean range
};

struct Selection {
  std::vector<Treatment> tensors;  // follow the model's
  std::vector<Tap> taps;
  std::vector<Treatment> tap_treatments;
  std::vector<bool> recalibrated;  // by tensor: a batch norm's statistics, if they can change

  bool targets(int32_t tensor) const {
    return tensor != kNoTensor && !tensors[tensor].chain.empty();
  }
  uint64_t tensor_count() const;
  uint64_t weight_count(const Model& model) const;
};

// The parameters that a perturbation selects. Refuses any role or glob that selects nothing.
std::vector<Target> select_parameters(const Perturbation& perturbation, const Model& model,
                                      const std::string& where);

// Gathers what a study's perturbations and protections do. `taps` are those that its targets name.
Selection gather_selection(const Study& study, const Model& model, std::vector<Tap> taps);

}  // namespace jostle
