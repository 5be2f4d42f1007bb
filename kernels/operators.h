// Operators that rewrites put into a graph. Each uses the back end's kernel where there is one, and
// ATen's where there is none. They all take stacks.
#pragma once

#include "kernels/layers.h"

namespace jostle {

// Without an output in `convolution`, one is made.
at::Tensor fused_convolution(Convolution convolution);

// Returns the results of the main one and of any follower.
std::vector<at::Tensor> fused_convolutions(ConvolutionGroup group);

at::Tensor pool(const at::Tensor& input, const Pooling& pooling);

// Channels-last. With `trials` other than 0, a stack of them.
at::Tensor empty_images(int64_t trials, at::IntArrayRef sizes, const at::TensorOptions& options);

}  // namespace jostle
