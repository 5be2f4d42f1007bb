#pragma once

#include <map>

#include "models/model.h"

namespace jostle {

using StateDict = std::map<std::string, at::Tensor>;

// One trial's state dict, on the host, as the kernels on `device` draw it.
StateDict replay_weights(const Model& model, const Study& study, Precision precision,
                         uint32_t point, uint32_t trial, at::Device device);

}  // namespace jostle
