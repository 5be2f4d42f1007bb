#include "kernels/operators.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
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

// Kernels without a window read some channels of a wider tensor as they lie.
bool is_readable_in_place(const Convolution& convolution) {
  const at::Tensor& input = convolution.input;
  const auto stride = pixel_stride_of(input);
  constexpr int64_t kVector = 8;
  return (!convolution.weight.defined() || convolution.is_pointwise()) && !input.is_cpu() &&
         stride && (*stride | input.size(-3) | input.storage_offset()) % kVector == 0;
}

void lay_out(Convolution& convolution) {
  gather_patches(convolution);
  if (!is_readable_in_place(convolution)) convolution.input = channels_last(convolution.input);
  convolution.gate = channels_last(convolution.gate);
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

at::Tensor output_for(const Convolution& convolution, int64_t trials) {
  const auto [height, width] =
      convolution.pooling ? convolution.pooling->result : convolution.size();
  const int64_t channels =
      convolution.weight.defined() ? convolution.weight.size(-4) : convolution.input.size(-3);
  return empty_images(trials, {convolution.input.size(-4), channels, height, width},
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

// For adding to or multiplying images, or a stack of them.
at::Tensor per_channel(const at::Tensor& vector) {
  return vector.unsqueeze(-2).unsqueeze(-1).unsqueeze(-1);
}

// A 1×1 convolution as one matrix product for all trials.
at::Tensor product_of(const Convolution& step) {
  const at::Tensor pixels = step.input.movedim(-3, -1);
  const at::Tensor rows = pixels.flatten(-4, -2);
  const at::Tensor weight = step.weight.flatten(-3);
  const bool is_stack = step.trials() != 0;
  const at::Tensor product =
      is_stack ? rows.matmul(weight.mT()) : at::linear(rows, weight, step.bias);
  const at::Tensor images =
      product.unflatten(-2, pixels.sizes().slice(pixels.dim() - 4, 3)).movedim(-1, -3);
  return is_stack && step.bias.defined() ? images.add(per_channel(step.bias)) : images;
}

// Takes a stack only if it is a 1×1 convolution without batch norm.
at::Tensor with_aten(const Convolution& step) {
  const Window& window = step.window;
  const BatchNorm& norm = step.norm;
  at::Tensor result = step.input;
  if (step.is_linear || step.trials() != 0) {
    result = product_of(step);
  } else if (step.weight.defined()) {
    result = at::conv2d(result, step.weight, step.bias, pair_of(window.stride),
                        pair_of(window.padding), pair_of(window.dilation), step.groups);
  }
  if (norm.mean.defined()) {
    result = at::batch_norm(result, norm.gain, norm.shift, norm.mean, norm.variance,
                            /*training=*/false, 0, norm.epsilon, /*cudnn_enabled=*/true);
  } else if (norm.gain.defined()) {
    result = result.mul(per_channel(norm.gain));
  }
  if (result.is_same(step.input)) result = result.clone();
  if (step.residual.defined())
    result =
        step.residual.dim() > result.dim() ? result.add(step.residual) : result.add_(step.residual);
  activate_in_place(result, step.activation);
  return result;
}

Convolution with_input_prepared(Convolution rest) {
  rest.input = rest.gate.defined() ? rest.input.mul(std::exchange(rest.gate, {}))
                                   : fused_convolution({.input = rest.input,
                                                        .norm = std::exchange(rest.input_norm, {}),
                                                        .activation = rest.input_activation});
  return rest;
}

// For a back end that has no kernel for the whole, but may have one for each part.
at::Tensor in_parts(Convolution rest) {
  if (const auto pooling = std::exchange(rest.pooling, std::nullopt))
    return pool(fused_convolution(rest), *pooling);
  const bool has_parts = rest.weight.defined() && !rest.is_linear && rest.trials() == 0 &&
                         (rest.norm.defined() || rest.activation > Activation::kRelu);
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
  if (!given.defined()) convolution.output = output_for(convolution, convolution.trials());
  if (backend_of(convolution.input.device()).convolve(convolution)) return convolution.output;
  if (convolution.prepares()) {
    convolution.output = given;
    return fused_convolution(with_input_prepared(convolution));
  }
  if (convolution.trials() != 0 && !convolution.pooling &&
      (!convolution.is_pointwise() || convolution.norm.mean.defined()))
    return one_trial_at_a_time(convolution, convolution.output);
  convolution.output.reset();
  const at::Tensor result = in_parts(convolution);
  return given.defined() ? given.copy_(result) : result;
}

std::vector<at::Tensor> fused_convolutions(ConvolutionGroup group) {
  auto& [shortcut, main, follower] = group;
  const int64_t trials = std::max(
      {main.trials(), shortcut ? shortcut->trials() : 0, follower ? follower->trials() : 0});
  lay_out(main);
  if (!main.output.defined()) main.output = output_for(main, trials);
  std::vector results{main.output};
  if (shortcut) {
    lay_out(*shortcut);
    shortcut->output = main.output;
  }
  if (follower) {
    follower->input = main.output;
    lay_out(*follower);
    results.push_back(follower->output = output_for(*follower, trials));
  }
  if (backend_of(main.input.device()).convolve_group(group)) return results;

  // Where one result is a stack, all must be. Otherwise each may lie where ATen makes it.
  const auto by_itself = [&](Convolution one) {
    if (trials == 0) one.output.reset();
    return fused_convolution(std::move(one));
  };
  if (!follower) {
    shortcut->output.reset();
    main.residual = fused_convolution(*shortcut);
    return {by_itself(main)};
  }
  follower->input = shortcut ? fused_convolutions({shortcut, main})[0] : by_itself(main);
  return {follower->input, by_itself(*follower)};
}

at::Tensor pool(const at::Tensor& input, const Pooling& pooling) {
  if (input.dim() > 4) return pool(input.flatten(0, 1), pooling).unflatten(0, {input.size(0), -1});
  const auto& [window, ceil_mode, result, averages] = pooling;
  at::Tensor output =
      empty_images(0, {input.size(0), input.size(1), result.height, result.width}, input.options());
  if (backend_of(input.device()).pool(input, pooling, output)) return output;
  output.reset();
  if (!averages) {
    return at::max_pool2d(input, pair_of(window.size), pair_of(window.stride),
                          pair_of(window.padding), pair_of(window.dilation), ceil_mode);
  }
  return pair_of(window.size) == input.sizes().slice(2)
             ? input.mean({2, 3}, /*keepdim=*/true)
             : at::avg_pool2d(input, pair_of(window.size), pair_of(window.stride));
}

}  // namespace jostle
