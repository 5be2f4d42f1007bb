// Places between nodes where activations are disturbed or limited.
#pragma once

#include "models/model.h"

namespace jostle {

inline constexpr const char* kTapOperator = "jostle::tap";

struct Tap {
  std::string name;  // such as "layer1.0.relu:output", with "#2" for a module's second
  ValueId value;
  size_t begin;  // the exported nodes from here up to `end` read the tapped value
  size_t end;
  int order;  // among taps that begin together
};

// The floating-point inputs or outputs of the modules that match. Refuses a glob with none.
std::vector<Tap> module_taps(const Model& model, Subject subject, const Selector& selector,
                             const std::string& where);

// The result of each ReLU, GELU and the like.
std::vector<Tap> activation_function_taps(const Model& model);

// The names that module_taps() can match.
std::vector<std::string> module_names(const Model& model);

// Adds a node for each to the exported graph. Its second argument is its position in `taps`.
void insert_taps(Graph& graph, const std::vector<Tap>& taps);

// How a tapped value is read as one row for each sample, with channels last.
struct TapShape {
  int64_t batch_axis = 0;
  int64_t channel_axis = 0;  // the batch axis, if there is no other
  Geometry geometry;         // of one sample

  // `value` has its sizes at a batch of `batch` samples.
  static TapShape of(const Value& value, const std::string& name, const std::string& batch_symbol,
                     int64_t batch);
};

}  // namespace jostle
