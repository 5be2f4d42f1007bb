#pragma once

#include "models/model.h"

namespace jostle {

bool is_inference_norm(const Node& node);

// Removes each batch norm that follows a convolution. The perturbation kernel applies it to the
// convolution's weights instead, after it has disturbed them. `gain` bounds how far it can enlarge
// any tensor; a fold that could then overflow is left alone.
void fold_batch_norms(Graph& graph, const Model& model, double gain);

}  // namespace jostle
