// Like those of operators.h, but along the last axis of tensors of any rank. `rank` is that of one
// trial's input.
#pragma once

#include <functional>

#include "kernels/layers.h"

namespace jostle {

// activation(gain × linear + residual), with the weight as a matrix.
at::Tensor fused_linear(Convolution layer, int64_t rank);

// The input may have any layout, and the output is made here.
at::Tensor layer_norm(LayerNorm norm, int64_t rank);

// See Rotation. The three have one rank in each trial, and are broadcast.
at::Tensor rotate(const at::Tensor& input, const at::Tensor& cosines, const at::Tensor& sines);

// The output is made here.
at::Tensor attend(const Attention& attention);
// Undefined where the device has no kernel for it.
at::Tensor attend_in_one_kernel(Attention attention);

// Calls `move` with a view whose elements are 16 bytes, if the rows allow that. ATen moves strided
// tensors an element at a time, at a fraction of the memory's speed. `move` must keep rows whole.
at::Tensor in_wide_elements(const at::Tensor& tensor,
                            const std::function<at::Tensor(const at::Tensor&)>& move);

}  // namespace jostle
