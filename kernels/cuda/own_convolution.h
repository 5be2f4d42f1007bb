#pragma once

#include "kernels/layers.h"

namespace jostle::cuda {

// Whether the device runs the kernels in hopper/.
bool is_hopper(at::Device device);

// Runs the whole of `convolution` on one of the project's own kernels, or returns false if none
// suits it or a library is faster. The choice depends on shapes alone, so every run makes the same.
bool convolve_with_own_kernel(const Convolution& convolution);

bool convolve_group(const ConvolutionGroup& group);

}  // namespace jostle::cuda
