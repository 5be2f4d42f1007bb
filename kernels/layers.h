// Runs of operators that rewrites join into one node. With trials in lockstep, any tensor here may
// be a stack, which has a first axis more.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "kernels/activation.h"
#include "kernels/window.h"

namespace jostle {

// The mean is undefined if there is no batch norm. A gain alone scales each channel.
struct BatchNorm {
  at::Tensor gain;
  at::Tensor shift;
  at::Tensor mean;
  at::Tensor variance;
  double epsilon = 0;

  bool defined() const { return mean.defined() || gain.defined(); }
};

struct Pooling {
  Window window;
  bool ceil_mode;
  Extent result;
  bool averages = false;  // over windows that lie inside the image
};

// pool(activation(norm(convolution + bias) + residual)), on channels-last images. All but the input
// may be left out.
struct Convolution {
  at::Tensor input;  // this and the output may be some channels of a wider tensor
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor residual;
  at::Tensor output;
  BatchNorm norm;
  Window window = kOnePixel;
  int64_t groups = 1;
  Activation activation = Activation::kNone;
  std::optional<Pooling> pooling;
  bool is_linear = false;  // a linear layer, with one pixel for each row

  // The input of a 1×1 convolution first passes through these two, or else is multiplied by a gate.
  BatchNorm input_norm;
  Activation input_activation = Activation::kNone;  // at most kRelu6
  at::Tensor gate;                                  // [samples, channels, 1, 1]

  // Calls `visit` with each tensor and the rank that it has when it is no stack.
  template <class Self, class Visit>
  static void for_each_tensor(Self& self, Visit visit) {
    for (auto* images : {&self.input, &self.weight, &self.residual, &self.output, &self.gate})
      visit(*images, 4);
    visit(self.bias, 1);
    for (auto* norm : {&self.norm, &self.input_norm}) {
      for (auto* vector : {&norm->gain, &norm->shift, &norm->mean, &norm->variance})
        visit(*vector, 1);
    }
  }

  bool prepares() const { return input_norm.defined() || gate.defined(); }
  bool is_pointwise() const { return weight.defined() && groups == 1 && window == kOnePixel; }

  // 0 if no tensor is a stack.
  int64_t trials() const {
    int64_t trials = 0;
    for_each_tensor(*this, [&](const at::Tensor& tensor, int rank) {
      if (tensor.defined() && tensor.dim() > rank) trials = tensor.size(0);
    });
    return trials;
  }

  // Before any pooling.
  Extent size() const {
    const auto along = [](int64_t length, int size, int stride, int padding, int dilation) {
      return static_cast<int>((length + 2 * padding - dilation * (size - 1) - 1) / stride + 1);
    };
    const auto [size, stride, padding, dilation] = window;
    return {along(input.size(-2), size.height, stride.height, padding.height, dilation.height),
            along(input.size(-1), size.width, stride.width, padding.width, dilation.width)};
  }
};

// Convolutions around a residual sum that can share a kernel, and so spare a trip through memory.
// None has groups or pools, or prepares its input.
struct ConvolutionGroup {
  static constexpr int64_t kWidestFollower = 128;
  static constexpr int64_t kFedAtOnce =
      64;  // with a follower, this divides the main one's channels

  // A 1×1 one without activation, whose result is the main one's residual. Then neither has a batch
  // norm.
  std::optional<Convolution> shortcut;
  Convolution main;
  // It reads the main one's result. Then both are pointwise.
  std::optional<Convolution> follower;
};

// The distance between pixels, if the images are some or all channels of dense channels-last ones.
inline std::optional<int64_t> pixel_stride_of(const at::Tensor& images) {
  const at::Tensor pixels = images.movedim(-3, -1);
  if (pixels.size(-1) > 1 && pixels.stride(-1) != 1) return std::nullopt;
  std::optional<int64_t> stride;
  for (int64_t axis = pixels.dim() - 2, count = 1; axis >= 0; count *= pixels.size(axis--)) {
    if (pixels.size(axis) == 1) continue;
    if (!stride) stride = pixels.stride(axis);
    if (*stride < pixels.size(-1) || pixels.stride(axis) != *stride * count) return std::nullopt;
  }
  return stride.value_or(pixels.size(-1));
}

// Along the last axis. The input and the output are contiguous [rows, width].
struct LayerNorm {
  at::Tensor input;
  at::Tensor gain;
  at::Tensor shift;  // may be undefined
  at::Tensor output;
  double epsilon;
  bool centres = true;  // RMS norm does not
};

// A rotary position embedding: input × cosines + [-second half, first half] × sines, along the last
// axis. A back end gets all four with the same sizes.
struct Rotation {
  at::Tensor input;
  at::Tensor cosines;
  at::Tensor sines;
  at::Tensor output;
};

// softmax(scale × queries × keysᵀ + bias) × values, on [samples, heads, positions, width].
struct Attention {
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  // It may be undefined. Its samples repeat, and its heads and queries are broadcast.
  at::Tensor bias;
  at::Tensor output;
  double scale;
  // Only attend_in_one_kernel() takes these, or keys and values that serve several heads each.
  bool causal = false;
  bool zeroes_empty_rows = false;  // whose scores are all -Inf, and whose softmax is NaN
};

}  // namespace jostle
