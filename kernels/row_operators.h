// Like those of operators.h, but along the last axis of tensors of any rank. `rank` is that of one
// trial's input.
#pragma once

#include "kernels/layers.h"

namespace jostle {

// activation(gain × linear + residual), with the weight as a matrix.
at::Tensor fused_linear(Convolution layer, int64_t rank);

// The input may have any layout, and the output is made here.
at::Tensor layer_norm(LayerNorm norm, int64_t rank);

// See Rotation. The three have one rank in each trial, and are broadcast.
at::Tensor rotate(const at::Tensor& input, const at::Tensor& cosines, const at::Tensor& sines);

}  // namespace jostle
