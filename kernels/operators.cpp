#include "kernels/operators.h"

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/silu.h>

#include "kernels/backend.h"

namespace jostle {

namespace {

std::array<int64_t, 2> pair_of(Extent extent) { return {extent.height, extent.width}; }

at::Tensor channels_last(const at::Tensor& images) {
  return images.defined() ? images.movedim(-3, -1).contiguous().movedim(-1, -3) : images;
}

void activate_in_place(at::Tensor values, Activation activation) {
  switch (activation) {
    case Activation::kNone: break;
    case Activation::kRelu: values.relu_(); break;
    case Activation::kRelu6: at::hardtanh_(values, 0, 6); break;
    case Activation::kSigmoid: values.sigmoid_(); break;
    case Activation::kSilu: at::silu_(values); break;
    case Activation::kHardsigmoid: at::hardsigmoid_(values); break;
    case Activation::kHardswish: at::hardswish_(values); break;
    case Activation::kGelu: at::gelu_(values); break;
    case Activation::kGeluTanh: at::gelu_(values, "tanh"); break;
  }
}

// Where windows tile an image of few channels, as in a patch embedding, each becomes one pixel.
void gather_patches(Convolution& convolution) {
  const auto [size, stride, padding, dilation] = convolution.window;
  if (!convolution.weight.defined() || convolution.groups != 1 || convolution.input.size(-3) > 4 ||
      size != stride || size.width <= 2 || padding != kOnePixel.padding ||
      dilation != kOnePixel.dilation)
    return;
  const auto [rows, columns] = convolution.size();
  convolution.input = convolution.input.narrow(-2, 0, rows * size.height)
                          .narrow(-1, 0, columns * size.width)
                          .movedim(-3, -1)
                          .unflatten(-3, {rows, size.height})
                          .unflatten(-2, {columns, size.width})
                          .transpose(-4, -3)
                          .flatten(-3)
                          .movedim(-1, -3);
  convolution.weight = convolution.weight.movedim(-3, -1).flatten(-3).unsqueeze(-1).unsqueeze(-1);
  convolution.window = kOnePixel;
}

void lay_out(Convolution& convolution) {
  gather_patches(convolution);
  convolution.input = channels_last(convolution.input);
  convolution.residual = channels_last(convolution.residual);
  // A stack of weights has gaps between its trials, and need not be copied for that.
  at::Tensor& weight = convolution.weight;
  if (weight.defined() &&
      !(weight.dim() > 4 ? weight[0] : weight).is_contiguous(at::MemoryFormat::ChannelsLast))
    weight = channels_last(weight);
  Convolution::for_each_tensor(convolution, [](at::Tensor& tensor, int rank) {
    if (rank == 1 && tensor.defined() && tensor.stride(-1) != 1) tensor = tensor.contiguous();
  });
}

at::Tensor output_for(const Convolution& convolution) {
  const auto [height, width] =
      convolution.pooling ? convolution.pooling->result : convolution.size();
  const int64_t channels =
      convolution.weight.defined() ? convolution.weight.size(-4) : convolution.input.size(-3);
  return empty_images(convolution.trials(), {convolution.input.size(-4), channels, height, width},
                      convolution.input.options());
}

at::Tensor one_trial_at_a_time(const Convolution& stacked, const at::Tensor& output) {
  for (int64_t trial = 0; trial < output.size(0); ++trial) {
    Convolution one = stacked;
    one.output = output;
    Convolution::for_each_tensor(one, [&](at::Tensor& tensor, int rank) {
      if (tensor.defined() && tensor.dim() > rank) tensor = tensor[trial];
    });
    fused_convolution(one);
  }
  return output;
}

at::Tensor with_aten(const Convolution& step) {
  const Window& window = step.window;
  const BatchNorm& norm = step.norm;
  at::Tensor result = step.input;
  if (step.weight.defined()) {
    result = at::conv2d(result, step.weight, step.bias, pair_of(window.stride),
                        pair_of(window.padding), pair_of(window.dilation), step.groups);
  }
  if (norm.mean.defined()) {
    result = at::batch_norm(result, norm.gain, norm.shift, norm.mean, norm.variance,
                            /*training=*/false, 0, norm.epsilon, /*cudnn_enabled=*/true);
  }
  if (result.is_same(step.input)) result = result.clone();
  if (step.residual.defined()) result.add_(step.residual);
  activate_in_place(result, step.activation);
  return result;
}

// For a back end that has no kernel for the whole, but may have one for each part.
at::Tensor in_parts(Convolution rest) {
  if (const auto pooling = std::exchange(rest.pooling, std::nullopt))
    return max_pool(fused_convolution(rest), *pooling);
  const bool has_parts =
      rest.weight.defined() && (rest.norm.mean.defined() || rest.activation > Activation::kRelu);
  if (!has_parts || rest.input.is_cpu()) return with_aten(rest);
  return fused_convolution({.input = fused_convolution({.input = rest.input,
                                                        .weight = rest.weight,
                                                        .bias = rest.bias,
                                                        .window = rest.window,
                                                        .groups = rest.groups}),
                            .residual = rest.residual,
                            .norm = rest.norm,
                            .activation = rest.activation});
}

// [rows, width], or a stack of those.
at::Tensor as_rows(const at::Tensor& tensor, int64_t rank) {
  if (!tensor.defined()) return tensor;
  return (tensor.dim() > rank ? tensor.reshape({tensor.size(0), -1, tensor.size(-1)})
                              : tensor.reshape({-1, tensor.size(-1)}))
      .contiguous();
}

// The inverse, for a result that has as many rows as `input`.
at::Tensor shaped_like(const at::Tensor& rows, const at::Tensor& input, int64_t rank) {
  std::vector<int64_t> sizes = input.sizes().slice(input.dim() - rank).vec();
  sizes.back() = rows.size(-1);
  if (rows.dim() > 2) sizes.insert(sizes.begin(), rows.size(0));
  return rows.view(sizes);
}

}  // namespace

at::Tensor empty_images(int64_t trials, at::IntArrayRef sizes, const at::TensorOptions& options) {
  const at::Tensor stack =
      at::empty({std::max<int64_t>(trials, 1), sizes[0], sizes[2], sizes[3], sizes[1]}, options)
          .movedim(-1, -3);
  return trials == 0 ? stack[0] : stack;
}

at::Tensor fused_convolution(Convolution convolution) {
  lay_out(convolution);
  const at::Tensor given = convolution.output;
  if (!given.defined()) convolution.output = output_for(convolution);
  if (backend_of(convolution.input.device()).convolve(convolution)) return convolution.output;
  if (convolution.trials() != 0 && !convolution.pooling)
    return one_trial_at_a_time(convolution, convolution.output);
  convolution.output.reset();
  const at::Tensor result = in_parts(convolution);
  return given.defined() ? given.copy_(result) : result;
}

at::Tensor fused_linear(const at::Tensor& input, int64_t rank, const at::Tensor& weight,
                        const at::Tensor& bias, const at::Tensor& residual, Activation activation) {
  const auto as_pixels = [](const at::Tensor& rows) {
    return rows.defined() ? rows.unsqueeze(-1).unsqueeze(-1) : rows;
  };
  const at::Tensor rows = as_rows(input, rank);
  const at::Tensor added = as_rows(residual, rank);
  Convolution layer{.input = as_pixels(rows),
                    .weight = as_pixels(weight),
                    .bias = bias,
                    .residual = as_pixels(added),
                    .activation = activation,
                    .is_linear = true};
  lay_out(layer);
  layer.output = output_for(layer);
  at::Tensor result = layer.output.flatten(-3);
  if (backend_of(input.device()).convolve(layer)) return shaped_like(result, input, rank);

  if (layer.trials() == 0) {
    at::linear_out(result, rows, weight, bias);
  } else {
    result.copy_(rows.matmul(weight.mT()));
    if (bias.defined()) result.add_(bias.unsqueeze(-2));
  }
  if (added.defined()) result.add_(added);
  activate_in_place(result, activation);
  return shaped_like(result, input, rank);
}

at::Tensor layer_norm(const at::Tensor& input, int64_t rank, const at::Tensor& gain,
                      const at::Tensor& shift, double epsilon) {
  const at::Tensor rows = as_rows(input, rank);
  std::vector<int64_t> sizes{rows.size(-2), rows.size(-1)};
  const bool stacked_weights = gain.dim() > 1 || shift.dim() > 1;
  if (stacked_weights || rows.dim() > 2)
    sizes.insert(sizes.begin(), (gain.dim() > 1 ? gain : shift.dim() > 1 ? shift : rows).size(0));
  at::Tensor result = at::empty(sizes, rows.options());
  if (!backend_of(input.device()).layer_norm({rows, gain, shift, result, epsilon})) {
    result = stacked_weights
                 ? shift.unsqueeze(-2).addcmul(at::layer_norm(rows, rows.size(-1), {}, {}, epsilon),
                                               gain.unsqueeze(-2))
                 : at::layer_norm(rows, rows.size(-1), gain, shift, epsilon);
  }
  return shaped_like(result, input, rank);
}

at::Tensor max_pool(const at::Tensor& input, const Pooling& pooling) {
  if (input.dim() > 4)
    return max_pool(input.flatten(0, 1), pooling).unflatten(0, {input.size(0), -1});
  const auto& [window, ceil_mode, result] = pooling;
  at::Tensor output =
      empty_images(0, {input.size(0), input.size(1), result.height, result.width}, input.options());
  if (backend_of(input.device()).max_pool(input, window, output)) return output;
  output.reset();
  return at::max_pool2d(input, pair_of(window.size), pair_of(window.stride),
                        pair_of(window.padding), pair_of(window.dilation), ceil_mode);
}

}  // namespace jostle
