#include "kernels/operators.h"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d.h>

namespace jostle {
namespace {

std::array<int64_t, 2> pair_of(Extent extent) { return {extent.height, extent.width}; }

void make_channels_last(at::Tensor& images) {
  if (images.defined()) images = images.contiguous(at::MemoryFormat::ChannelsLast);
}

}  // namespace

at::Tensor empty_images(at::IntArrayRef sizes, const at::TensorOptions& options) {
  return at::empty(sizes, options, at::MemoryFormat::ChannelsLast);
}

at::Tensor fused_convolution(Convolution convolution, at::IntArrayRef sizes) {
  make_channels_last(convolution.input);
  make_channels_last(convolution.weight);
  make_channels_last(convolution.residual);
  const at::Tensor given = convolution.output;
  if (!given.defined()) convolution.output = empty_images(sizes, convolution.input.options());
  if (backend_of(convolution.input.device()).convolve(convolution)) return convolution.output;

  convolution.output.reset();
  const Window& window = convolution.window;
  const at::Tensor result =
      at::conv2d(convolution.input, convolution.weight, convolution.bias, pair_of(window.stride),
                 pair_of(window.padding), pair_of(window.dilation), convolution.groups);
  if (convolution.residual.defined()) result.add_(convolution.residual);
  if (convolution.relu) result.relu_();
  return given.defined() ? given.copy_(result) : result;
}

at::Tensor max_pool(const at::Tensor& input, const Window& window, bool ceil_mode,
                    at::IntArrayRef sizes) {
  at::Tensor output = empty_images(sizes, input.options());
  if (backend_of(input.device()).max_pool(input, window, output)) return output;
  output.reset();
  return at::max_pool2d(input, pair_of(window.size), pair_of(window.stride),
                        pair_of(window.padding), pair_of(window.dilation), ceil_mode);
}

}  // namespace jostle
