// Operators that rewrites put into a graph. Each uses the back end's kernel where there is one, and
// ATen's where there is none. They all take stacks.
#pragma once

#include "kernels/layers.h"

namespace jostle {

// Without an output in `convolution`, one is made.
at::Tensor fused_convolution(Convolution convolution);

// activation(linear + residual). `rank` is that of one trial's input.
at::Tensor fused_linear(const at::Tensor& input, int64_t rank, const at::Tensor& weight,
                        const at::Tensor& bias, const at::Tensor& residual, Activation activation);

at::Tensor layer_norm(const at::Tensor& input, int64_t rank, const at::Tensor& gain,
                      const at::Tensor& shift, double epsilon);

at::Tensor max_pool(const at::Tensor& input, const Pooling& pooling);

// Channels-last. With `trials` other than 0, a stack of them.
at::Tensor empty_images(int64_t trials, at::IntArrayRef sizes, const at::TensorOptions& options);

}  // namespace jostle
