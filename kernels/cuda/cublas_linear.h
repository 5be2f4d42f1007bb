#pragma once

#include "kernels/layers.h"

namespace jostle::cuda {

// A large linear layer with its bias and residual. Returns false, having done nothing, for any
// other.
bool multiply_with_cublas(const Convolution& layer);

}  // namespace jostle::cuda
