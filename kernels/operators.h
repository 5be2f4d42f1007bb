// Operators that rewrites put into a graph. Each uses the back end's kernel where there is one,
// and ATen's where there is none.
#pragma once

#include "kernels/backend.h"

namespace jostle {

// Without an output in `convolution`, one of `sizes` is made.
at::Tensor fused_convolution(Convolution convolution, at::IntArrayRef sizes);

at::Tensor max_pool(const at::Tensor& input, const Window& window, bool ceil_mode,
                    at::IntArrayRef sizes);

at::Tensor empty_images(at::IntArrayRef sizes, const at::TensorOptions& options);

}  // namespace jostle
