#pragma once

#include "models/model.h"

namespace jostle {

class Pt2Archive;

// Fills in the model's graph, names and tensor list. Returns each tensor as the archive holds it.
std::vector<at::Tensor> read_program(Pt2Archive& archive, Model& model);

}  // namespace jostle
