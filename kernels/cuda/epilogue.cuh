// What follows a convolution, on values that are still in registers.
#pragma once

#include "kernels/cuda/layer.h"

namespace jostle::cuda {

// The bias and the batch norm of one channel, as one multiply-add.
struct alignas(8) Affine {
  float scale;
  float offset;

  __device__ float operator()(float value) const { return fmaf(value, scale, offset); }
};

template <class T>
__device__ Affine affine_of(const Layer& layer, uint32_t trial, int channel) {
  if (channel >= layer.outputs) return {1, 0};
  const auto read = [&](const Stacked& tensor, float absent) {
    return tensor.data != nullptr ? tensor.of<T>(trial)[channel].value() : absent;
  };
  const float bias = read(layer.bias, 0);
  if (layer.mean.data == nullptr) return {1, bias};
  const float scale = read(layer.gain, 1) / sqrtf(read(layer.variance, 1) + layer.epsilon);
  return {scale, fmaf(bias - read(layer.mean, 0), scale, read(layer.shift, 0))};
}

// Unlike fmaxf and fminf, these pass NaN on.
__device__ inline float larger(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

__device__ inline float up_to_six(float value) { return -larger(-larger(value, 0), -6); }

__device__ inline float sigmoid(float value) { return __fdividef(1, 1 + expf(-value)); }

// Within 2e-7 of the normal distribution function (Abramowitz and Stegun, 7.1.26), at half erff's
// cost.
__device__ inline float rough_normal_cdf(float x) {
  const float t = __fdividef(1, fmaf(fabsf(x), 0.23164189F, 1));
  const float series =
      t * fmaf(t, fmaf(t, fmaf(t, fmaf(t, 0.53070271F, -0.72657601F), 0.71070687F), -0.14224837F),
               0.12741480F);
  const float tail = series * __expf(-0.5F * x * x);
  return x < 0 ? tail : 1 - tail;
}

// For results that are stored as T. No code is made for the activations after kLast.
template <class T, Activation kLast = Activation::kGeluTanh, int N>
__device__ __forceinline__ void activate(Lanes<float, N>& values, Activation activation) {
  const auto each = [&](auto function) {
#pragma unroll
    for (float& value : values.lane) value = function(value);
  };
  using enum Activation;
  if (activation == kNone) return;
  if (activation == kRelu) {
    each([](float x) { return larger(x, 0); });
  } else if (kLast >= kGelu && activation == kGelu) {
    each([](float x) {
      return sizeof(T) == 2 ? x * rough_normal_cdf(x) : 0.5F * x * (1 + erff(x * 0.70710678F));
    });
  } else if (kLast == kRelu6 || activation == kRelu6) {
    each([](float x) { return up_to_six(x); });
  } else if (activation == kHardsigmoid || activation == kHardswish) {
    each([&](float x) {
      return (activation == kHardswish ? x : 1) * up_to_six(x + 3) * (1.0F / 6);
    });
  } else {
    // x (1 + tanh u) / 2 is x sigmoid(2u).

    each([&](float x) {
      const float slope =
          kLast == kGeluTanh && activation == kLast ? fmaf(x * x, 0.07135481F, 1.5957691F) : 1;
      return (activation == kSigmoid ? 1 : x) * sigmoid(x * slope);
    });
  }
}

// Neighbouring values that move in one access.
template <class T, int N>
struct alignas(N * sizeof(T)) Pack {
  Lanes<T, N> items;

  __device__ static Pack nearest(const Lanes<float, N>& values) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.items[i] = T::nearest(values[i]);
    return pack;
  }

  __device__ Lanes<float, N> values() const {
    Lanes<float, N> wide;
#pragma unroll
    for (int i = 0; i < N; ++i) wide[i] = items[i].value();
    return wide;
  }
};

}  // namespace jostle::cuda
