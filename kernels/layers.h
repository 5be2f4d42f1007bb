// Runs of operators that rewrites join into one node. With trials in lockstep, any tensor here may
// be a stack, which has a first axis more.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "kernels/activation.h"
#include "kernels/window.h"

namespace jostle {

// The mean is undefined if there is no batch norm.
struct BatchNorm {
  at::Tensor gain;
  at::Tensor shift;
  at::Tensor mean;
  at::Tensor variance;
  double epsilon = 0;
};

struct Pooling {
  Window window;
  bool ceil_mode;
  Extent result;
};

inline constexpr Window kOnePixel{{1, 1}, {1, 1}, {0, 0}, {1, 1}};

// pool(activation(norm(convolution + bias) + residual)), on channels-last images. All but the input
// may be left out.
struct Convolution {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor residual;
  at::Tensor output;  // may be some channels of a wider tensor
  BatchNorm norm;
  Window window = kOnePixel;
  int64_t groups = 1;
  Activation activation = Activation::kNone;
  std::optional<Pooling> pooling;
  bool is_linear = false;  // a linear layer, with one pixel for each row

  // Calls `visit` with each tensor and the rank that it has when it is no stack.
  template <class Self, class Visit>
  static void for_each_tensor(Self& self, Visit visit) {
    for (auto* images : {&self.input, &self.weight, &self.residual, &self.output})
      visit(*images, 4);
    for (auto* vector :
         {&self.bias, &self.norm.gain, &self.norm.shift, &self.norm.mean, &self.norm.variance})
      visit(*vector, 1);
  }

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

// Along the last axis. The input and the output are contiguous [rows, width].
struct LayerNorm {
  at::Tensor input;
  at::Tensor gain;
  at::Tensor shift;
  at::Tensor output;
  double epsilon;
};

}  // namespace jostle
