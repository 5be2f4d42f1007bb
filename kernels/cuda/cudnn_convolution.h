#pragma once

#include "kernels/backend.h"

namespace jostle::cuda {

// Runs the whole of `convolution` as one cuDNN engine, or returns false if none is fit to.
// Call it only from work given to Stream::record(), whose lock guards the shared plans.
bool convolve_with_cudnn(const Convolution& convolution);

}  // namespace jostle::cuda
