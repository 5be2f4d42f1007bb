#pragma once

#include "actors/keeper.h"

namespace jostle {

// The model's output for these samples under one trial of the study, on the host. It blocks. Calls
// from several threads take turns on a few streams, so one's upload overlaps another's compute.
at::Tensor infer(const Keeper& keeper, const Study& study, const ModelHandle& model,
                 Samples samples, uint32_t point, uint32_t trial);

}  // namespace jostle
