#pragma once

#include "models/executor.h"
#include "models/model.h"

namespace jostle {

// A user's exported function of a weight and further tensors of the same shape.
class ElementwiseFunction {
 public:
  // Refuses one whose result at an element depends on other elements or on the shape.
  explicit ElementwiseFunction(const std::filesystem::path& path);

  std::vector<std::string> further_arguments() const {
    return {model_.input_names.begin() + 1, model_.input_names.end()};
  }

  // The temporaries that it needs, as a multiple of one argument's bytes.
  uint64_t temporaries() const {
    return model_.graph.nodes.size() < 4 ? model_.graph.nodes.size() : 8;
  }

  // The function must outlive it.
  Executor on(at::Device device) const;

 private:
  void require_elementwise() const;

  Model model_;
};

// By the position of the perturbation.
using Functions = std::map<uint32_t, std::shared_ptr<const ElementwiseFunction>>;

}  // namespace jostle
