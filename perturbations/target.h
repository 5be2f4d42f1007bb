#pragma once

#include <functional>
#include <string>
#include <vector>

#include "perturbations/float_formats.h"

namespace jostle {

// A tensor that a perturbation may disturb: a parameter, or one sample's share of an activation.
struct Target {
  std::vector<std::string> names;  // more than one if the weights are tied
  int32_t index = 0;               // among the model's tensors, or among the graph's taps
  Storage native = Storage::kFp32;
  std::vector<int64_t> sizes;    // empty for an activation until the data is known
  std::vector<int64_t> strides;  // in resident order
  uint32_t size = 0;
  std::function<std::vector<float>()> clean_values;  // in resident order; parameters only

  const std::string& name() const { return names.front(); }

  // Users number elements in row-major order, as tensor.flatten() does.
  uint32_t element_at(uint64_t flat_index) const;
  uint64_t flat_index_of(uint32_t element) const;
};

}  // namespace jostle
